-- itz-deployer cancel
return require("commands.ask")("cancel", {
  Pending = "it is being cancelled",
  Running = "it is being cancelled",
  Succeeded = "it has finished, so there is nothing to cancel",
  Failed = "it has finished, so there is nothing to cancel",
})
