-- itz-deployer rollback
return require("commands.ask")("rollback", {
  Pending = "it rolls back when this attempt has ended; `cancel` ends it now",
  Running = "it rolls back when this attempt has ended or is only waiting; `cancel` ends it now",
  Succeeded = "it rolls back",
  Failed = "it rolls back",
})
