-- The limits that take minutes, gigabytes or a node to reach.
return function()
  require("bench.parts.limits")(nil, nil, true)
end
