#!/bin/sh
# Git's credential helper in a step. The token and the user name are files beside it.
set -eu
[ "$1" = get ] || exit 0
cd "${0%/*}"
# shellcheck source=scripts/engines/common/files/tidy.sh
. ./tidy.sh

token=$(tidy "$(cat token)")
username=$(tidy "$(cat username 2>/dev/null)")
printf 'username=%s\npassword=%s\n' "${username:-x-oauth-basic}" "$token"
