# stamp(line) gives the line's time in seconds, or -1. Unless it sets `zoned`, that is the host's
# wall-clock time, counted as if it were UTC. `written` is when the file was last written.
function seconds(y, m, d, clock) {
    if (m < 1 || m > 12 || d < 1 || d > 31) return -1
    if (m <= 2) { y--; m += 12 }
    d += 365 * y + int(y / 4) - int(y / 100) + int(y / 400) + int((153 * (m - 3) + 2) / 5) - 719469
    return d * 86400 + substr(clock, 1, 2) * 3600 + substr(clock, 4, 2) * 60 + substr(clock, 7, 2)
}
function month(name) {
    name = index(" Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec", " " name)
    return name ? (name + 3) / 4 : 0
}
function in_zone(t, rest,    shift) {
    sub(/^[.,][0-9]+/, "", rest)
    if (t < 0) return t
    if (rest ~ /^(Z| ?UTC| ?GMT)/) zoned = 1
    else if (rest ~ /^ ?[-+][01][0-9](:?[0-9][0-9])?([^0-9]|$)/) {
        zoned = 1
        gsub(/^ |:/, "", rest)
        shift = substr(rest, 2, 2) * 3600 + (rest ~ /^...[0-9][0-9]/ ? substr(rest, 4, 2) * 60 : 0)
        t += rest ~ /^-/ ? shift : -shift
    }
    return t
}
# A date in the middle of a sentence is not the line's own.
function leads(line, at) { return at == 1 || substr(line, 1, at - 1) ~ /^[^ \t]+ ?$|[=[]$|[:=] ?"$/ }
function stamp(line,    s, f, y, t) {
    zoned = 0
    if (line ~ /^[ \t]/) return -1
    s = substr(line, 1, 40)
    if (s ~ /^[A-Z][a-z][a-z] [ 0-9]?[0-9] [0-9][0-9]:[0-9][0-9]:[0-9][0-9]/) {
        split(s, f, " ")
        for (y = 1971 + int(written / 31556952); (t = seconds(y, month(f[1]), f[2] + 0, f[3])) > written + 30 * 86400; ) y--
        return t
    }
    if (s ~ /^\[?[A-Z][a-z][a-z] [A-Z][a-z][a-z] [ 0-9][0-9] [0-9][0-9]:[0-9][0-9]:[0-9.]+ [12][0-9][0-9][0-9]/) {
        split(s, f, " ")
        return seconds(substr(f[5], 1, 4) + 0, month(f[2]), f[3] + 0, f[4])
    }
    if (line !~ /^[{]/) line = substr(line, 1, 200)
    if (match(line, /[12][0-9][0-9][0-9][-\/][01][0-9][-\/][0-3][0-9][T ][0-9][0-9]:[0-9][0-9]:[0-9][0-9]/) && leads(line, RSTART)) {
        s = substr(line, RSTART, 40)
        return in_zone(seconds(substr(s, 1, 4) + 0, substr(s, 6, 2) + 0, substr(s, 9, 2) + 0, substr(s, 12, 8)), substr(s, 20))
    }
    if (match(line, /[0-3][0-9][-\/ ][A-Z][a-z][a-z][-\/ ][12][0-9][0-9][0-9][: ][0-9][0-9]:[0-9][0-9]:[0-9][0-9]/) && leads(line, RSTART)) {
        s = substr(line, RSTART, 40)
        return in_zone(seconds(substr(s, 8, 4) + 0, month(substr(s, 4, 3)), substr(s, 1, 2) + 0, substr(s, 13, 8)), substr(s, 21))
    }
    return -1
}
