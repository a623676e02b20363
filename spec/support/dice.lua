---Seeded choices. Each user has its own dice, so what it draws does not depend on the timing of the others.
local Dice = {}
Dice.__index = Dice

function Dice.new(seed, user)
  local self = setmetatable({ state = seed }, Dice)
  for _, byte in ipairs({ user:byte(1, -1) }) do
    self.state = self.state * 31 + byte
  end
  return self
end

function Dice:between(least, most)
  self.state = self.state * 6364136223846793005 + 1442695040888963407
  return least + (most - least) * (math.floor(self.state / 2 ^ 32) % 2 ^ 32) / 2 ^ 32
end

function Dice:index(count)
  return math.floor(self:between(1, count + 1))
end

function Dice:pick(list)
  return list[self:index(#list)]
end

---Returns a function that deals all of `cards` in some order, and then all of them again.
function Dice:dealer(cards)
  local left = {}
  return function()
    left = left[1] and left or { table.unpack(cards) }
    return table.remove(left, self:index(#left))
  end
end

return Dice
