#!/bin/sh
# Packs built binaries into target/dist: an archive, the npm tarballs, server.json and checksums.
#   packaging/pack.sh TARGET DIRECTORY
set -eu
target=$1 built=$(cd "$2" && pwd)
cd "$(dirname "$0")/.."
case $target in *-windows-*) exe=.exe ;; *) exe= ;; esac
sshops=$built/sshops$exe
version=$("$sshops" --version | cut -d ' ' -f 2)
name=sshops-$version-$target
stage=target/dist-stage
tree=$stage/$name
rm -rf target/dist "$stage"
mkdir -p target/dist "$tree/bin" "$tree/share/doc/sshops"

# The tree is laid out as a prefix such as ~/.local is.
cp "$sshops" "$built/sshops-mcp$exe" "$tree/bin"
cp -R README.md LICENSE-MIT LICENSE-APACHE docs "$tree/share/doc/sshops"
completions() {
    mkdir -p "$(dirname "$tree/share/$2")"
    "$sshops" completions "$1" >"$tree/share/$2"
}
if [ -n "$exe" ]; then
    completions powershell powershell/sshops.ps1
    (cd "$stage" && 7z a -bso0 "../dist/$name.zip" "$name")
else
    "$sshops" man "$tree/share/man/man1"
    completions bash bash-completion/completions/sshops
    completions zsh zsh/site-functions/_sshops
    completions fish fish/vendor_completions.d/sshops.fish
    chmod -R u=rwX,go=rX "$tree"
    # Unpacked by root, the files must not go to whoever has the builder's user id.
    tar -czf "target/dist/$name.tar.gz" --owner=0 --group=0 --numeric-owner -C "$stage" "$name"
fi

node packaging/npm/stage.js "$target" "$version" "$tree/bin" "$stage"
for package in launcher binaries; do
    (cd "$stage/$package" && npm pack --silent --offline --pack-destination ../../dist >/dev/null)
done
mv "$stage/server.json" target/dist
rm -rf "$stage"

cd target/dist
sums=$(sha256sum ./* 2>/dev/null || shasum -a 256 ./*)
echo "$sums" | sed 's|\./||' >SHA256SUMS
ls
