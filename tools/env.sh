# shellcheck shell=sh
# Source this to put the programs that tools/deps downloads on PATH.

DEPLOYER_CACHE=${DEPLOYER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/itz-deployer}
case :$PATH: in
*":$DEPLOYER_CACHE/bin:"*) ;;
*) PATH=${KUBEBUILDER_ASSETS:+$KUBEBUILDER_ASSETS:}$DEPLOYER_CACHE/bin:$PATH:/usr/sbin:/sbin ;;
esac
export DEPLOYER_CACHE PATH
