-- The statuses of a job of any type. A project has that of its latest sync.
local tables = require("lib.tables")

return {
  ACTIVE = tables.set("new pending waiting running"),
  FINAL = tables.set("successful failed error canceled"),
  FAILED = tables.set("failed error canceled"),
}
