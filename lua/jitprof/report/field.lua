---What the keys lead to, if it has this type. A manifest from elsewhere may hold anything.
---@param value any
---@param kind type
---@param ... string
---@return any
return function(value, kind, ...)
  for _, key in ipairs { ... } do
    value = type(value) == "table" and rawget(value, key) or nil
  end
  return type(value) == kind and value or nil
end
