# Reads the output of `grep -n`, and prints what sifted.rs describes. Needs times.awk.
function utc(line,    t) {
    t = stamp(line)
    return t < 0 || zoned ? t : t - zone
}
function shape(line,    status) {
    # An access log's status is the one number that tells lines apart.
    if (match(line, /" [1-5][0-9][0-9] /)) status = substr(line, RSTART + 2, 3)
    sub(/^\[?([A-Z][a-z][a-z] +)?[A-Z][a-z][a-z] +[0-9]/, "0", line)
    sub(/[0-9]\/[A-Z][a-z][a-z]\//, "0", line)
    gsub(/[A-Za-z]*[0-9][A-Za-z0-9]*/, "#", line)
    gsub(/#([-.:]([a-f]+|#))+/, "#", line)
    gsub(/[ \t]+/, " ", line)
    return status substr(line, 1, 300)
}
BEGIN { room = keep * (2 * context + 1) + context }
match($0, /^[0-9]+[-:]/) {
    is_match = substr($0, RLENGTH, 1) == ":"
    line = substr($0, RLENGTH + 1, 2000)
    kept[++n % room] = is_match line
    if (!is_match) next
    if (++count == 1) printf "1 %.0f %.600s\n", utc(line), line
    if (!summary) next
    key = shape(line)
    if (key in counts || ++shapes <= 2000) {
        counts[key]++
        examples[key] = substr(line, 1, 600)
    }
}
END {
    for (i = n > room ? n - room + 1 : 1; i <= n; i++) {
        line = substr(kept[i % room], 2)
        printf "%s %.0f %.600s\n", (substr(kept[i % room], 1, 1) == "1" ? "M" : "C"), utc(line), line
    }
    for (key in counts) printf "K %.0f %s\t%s\n", counts[key], key, examples[key]
    printf "N %.0f \n", (total == "" ? count : total)
}
