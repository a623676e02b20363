-- Applies the YAML of a release in phases. The code behind each duty loads on first use: most sites never need it.
require("engines.manifests.health.scripts") -- now, so that a site's broken script fails `check`

---@type Engine
return {
  keeps_state = true,
  applies = function(spec)
    return spec.manifests ~= nil
  end,
  objects = function(rt, attempt)
    return require("engines.manifests.preview")(rt, attempt)
  end,
  advance = function(rt, attempt)
    return require(attempt.run and "engines.manifests.rollout" or "engines.manifests.prepare").advance(rt, attempt)
  end,
  diagnose = function(_, attempt)
    return require("engines.manifests.rollout").diagnose(attempt)
  end,
  -- Nothing is at work between two calls of `advance`, and what has been applied stays.
  cancel = function() end,
  tidy = function(rt, attempt)
    return require("engines.manifests.tidy").advance(rt, attempt)
  end,
  finalize = function(rt, attempt)
    return require("engines.manifests.teardown")(rt, attempt)
  end,
}
