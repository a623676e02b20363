-- For public repositories.

---@type CredentialProvider
return {
  fetch = function()
    return {}
  end,
}
