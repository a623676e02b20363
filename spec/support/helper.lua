---What busted loads before any spec. `.busted` names it.
require("spec.support.forget")
require("spec.support.timing")
