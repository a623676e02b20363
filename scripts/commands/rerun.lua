-- itz-deployer rerun
return require("commands.ask")("rerun", {
  Pending = "an attempt is about to start anyway",
  Running = "it runs again when this attempt has ended",
  Succeeded = "it runs again",
  Failed = "it runs again",
})
