# shellcheck shell=bash
# What an image or an archive takes from the Debian or Ubuntu that builds it.

# libraries_of PROGRAM...: the loader and each library, one to a line. glibc loads libgcc_s on demand, to end a thread.
libraries_of() {
  {
    ldd "$@" | grep -o '[[:space:]]/[^ ]* (' | tr -d ' \t('
    realpath -s "$(cc -print-file-name=libgcc_s.so.1)"
  } | sort -u
}

# packages_of FILE...: by name alone, since dpkg may know a file under /lib or under /usr/lib.
packages_of() {
  local file patterns=()
  for file; do patterns+=("*/$(cc -print-multiarch)/$(basename "$(realpath "$file")")"); done
  dpkg-query --search "${patterns[@]}" | grep -v '^diversion' | cut -d: -f1 | sort -u
}
