# Reads the public header and calls a format's begin(), heading(text), paragraph(text),
# entry(names, code) and end(). Use it with one of the formats beside it.
#
# A comment at the start of a line describes the declarations from there to the next blank line or
# comment. A comment "== Title ==" starts a section, and the file's first comment is the preface.
# Between the preface and the first section, and from the visibility pragma on, all is left out.

function paragraphs(text,    parts, count, i) {
    count = split(text, parts, "\n")
    for (i = 1; i <= count; i++)
        if (parts[i] ~ /[^ ]/) {
            gsub(/^ +| +$/, "", parts[i])
            paragraph(parts[i])
        }
}

# The function, constant or type that a line declares, or "".
function name_in(line) {
    sub(/ *\/\*.*/, "", line)
    if (match(line, /^ +CO_[A-Z_]+ =/))
        sub(/ =.*/, ";", line)
    else if (line ~ /^ /)
        return ""
    if (line ~ /^typedef [^(]*\(\*/)
        sub(/\).*/, "", line)
    else if (sub(/^#define /, "", line))
        sub(/[ (].*/, "", line)
    else if (line ~ /\(/)
        sub(/ ?\(.*/, "", line)
    else if (!sub(/;$/, "", line))
        return ""
    return match(line, /[A-Za-z_0-9]+$/) ? substr(line, RSTART) : ""
}

function flush() {
    if (code != "")
        entry(names, code)
    paragraphs(comment)
    code = names = comment = ""
}

function comment_ends(    title) {
    in_comment = 0
    if (!begun) {
        begun = 1
        begin()
        # The first paragraph is the project's name, which each format gives in its own way.
        sub(/^[^\n]*\n/, "", comment)
        flush()
    } else if (match(comment, /^ *== [^=]* ==/)) {
        title = substr(comment, 1, RLENGTH)
        comment = substr(comment, RLENGTH + 1)
        gsub(/ *== */, "", title)
        heading(title)
        in_sections = 1
        flush()
    }
}

begun && !in_sections && !/^\/\* == / { next }

/^\/\*/ {
    flush()
    in_comment = 1
}

in_comment {
    last = sub(/ *\*\/$/, "")
    sub(/^[\/ ]\* ?/, "")
    comment = comment ($0 == "" ? "\n" : " " $0)
    if (last)
        comment_ends()
    next
}

/^#pragma GCC visibility pop/ { in_sections = 0 }
!in_sections || /^#(if|endif|pragma)/ { next }
/^$/ { flush(); next }

{
    # CO_ZERO only gives C++ its default values. Spaces keep the comments in line.
    sub(/ CO_ZERO;/, ";        ")
    if (hot)
        sub(/^       /, "")
    hot = sub(/^CO_HOT /, "") && !/;/
    sub(/ +$/, "")
    code = code $0 "\n"
    name = name_in($0)
    if (name != "")
        names = names (names == "" ? "" : ", ") name
}

END {
    flush()
    end()
}
