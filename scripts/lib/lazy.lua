---Like `require` for a module of functions, which is loaded when one of them is first wanted. So a site spends no memory
---on what it does not use. A site's own files are still all loaded, and checked, with the policy.
---@param name string
---@return any
return function(name)
  return setmetatable({}, {
    __index = function(_, key)
      return require(name)[key]
    end,
  })
end
