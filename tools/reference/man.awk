# The reference as the manual page corun(3). parse.awk calls these.

function escaped(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    return text
}

function begin() {
    print ".TH CORUN 3 \"\" \"corun " version "\""
    print ".SH NAME\ncorun \\- coroutines, tasks, locks and channels for C"
    print ".SH SYNOPSIS\n.B #include \\(dqco_routine.h\\(dq"
    print ".PP\nCompile and link with\n.BR \"pkg\\-config \\-\\-cflags \\-\\-libs corun\" ."
    print ".SH DESCRIPTION\n.nh\n.ad l"
}

function heading(text) {
    print ".SH \"" toupper(text) "\""
    indent = 0
}

function entry(names, code) {
    print ".PP\n.nf\n.ft B\n" escaped(code) ".ft R\n.fi"
    indent = 4
}

function paragraph(text) {
    text = escaped(text)
    while (sub(/`/, "\\fI", text))
        sub(/`/, "\\fR", text)
    print (indent ? ".RS " indent "\n\\&" text "\n.RE" : ".PP\n\\&" text)
}

function end() {
    print ".SH SEE ALSO\n.BR corun (1),\n.BR corun (7)"
}
