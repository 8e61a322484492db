# shellcheck shell=bash
# To be sourced. Puts the tools of rustc's own LLVM version on PATH: no other can read its profiles.

llvm=$(rustc -vV | sed -En 's/^LLVM version: ([0-9]+).*/\1/p')
PATH=$(rustc --print target-libdir)/../bin:/usr/lib/llvm-$llvm/bin:$PATH
if ! llvm-cov --version 2>/dev/null | grep -q "version $llvm\."; then
    as_root=()
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -qqy --no-install-recommends "llvm-$llvm" || {
        echo "The tools of LLVM $llvm are missing. Try: rustup component add llvm-tools" >&2
        exit 1
    }
    hash -r
fi
