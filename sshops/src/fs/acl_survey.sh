# shellcheck shell=sh
# Usage: acl_survey.sh, after attributes.sh, with paths on stdin that each end in NUL.
# Prints "none" if no path has an ACL, "unknown" if the host cannot tell, and otherwise "some".
if getfacl -s / >/dev/null 2>&1; then
    found=$({ xargs -0 getfacl -s 2>/dev/null || echo failed; } | sed -n 1p) || found=failed
elif ls_shows_acl; then
    found=$({ xargs -0 ls -dn 2>/dev/null || echo '----------+'; } | sed -n 's/^.\{10\}[+@].*/+/p') || found=failed
elif command -v getfattr >/dev/null; then
    found=$({ xargs -0 getfattr -m posix_acl 2>/dev/null || echo failed; } | sed -n 1p) || found=failed
else
    echo unknown
    succeed
fi
if [ "$found" ]; then echo some; else echo none; fi
succeed
