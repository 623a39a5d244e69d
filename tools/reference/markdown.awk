# The reference as docs/reference.md. parse.awk calls these.

function begin() {
    print "# API reference\n"
    print "Everything in `co_routine.h`. `make reference` makes this page from that file's comments."
}

function heading(text) {
    print "\n## " text
}

function entry(names, code) {
    print "\n### " names "\n\n```c\n" code "```"
}

# Sets names as code, unless the comment has done so.
function paragraph(text,    parts, count, i, result) {
    count = split(text, parts, "`")
    for (i = 1; i <= count; i++) {
        if (i % 2)
            gsub(/[A-Za-z:]*_[A-Za-z_0-9.]*[A-Za-z0-9]( \*)?|E[A-Z][A-Z][A-Z]+|NULL/, "`&`", parts[i])
        result = result (i > 1 ? "`" : "") parts[i]
    }
    print "\n" result
}

function end() {
}
