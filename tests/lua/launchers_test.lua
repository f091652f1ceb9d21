local launchers = require "jitprof.runtime.launchers"
local t = require "tests.support.check"

local function main_of(line)
  local words = {}
  for word in line:gmatch "%S+" do
    table.insert(words, word)
  end
  return launchers.main(words)
end

t.test("the main class, jar, assembly or script is found past the runtime's options", function()
  for line, expected in pairs {
    ["/usr/bin/java -Xmx1g -Dkey=secret -cp a.jar:b.jar shop.Main secret"] = "shop.Main",
    ["java --add-opens java.base/java.io=ALL-UNNAMED --enable-preview Main -jar secret"] = "Main",
    ["java -jar -Xmx1g /opt/secret/shop.jar --key secret"] = "shop.jar",
    ["java -p mods -m shop/shop.Main secret"] = "shop/shop.Main",
    ["java --module-path=mods --module=shop/shop.Main secret"] = "shop/shop.Main",
    ["java --source 17 tools/Load.java secret"] = "Load.java",
    ["python3.13t -u -X dev -Wignore /srv/shop.py secret"] = "shop.py",
    ["python -um http.server secret"] = "http.server",
    ["python3 -mshop.main secret"] = "shop.main",
    ["/venv/bin/python /venv/bin/gunicorn secret:app"] = "gunicorn",
    ["python3 -- shop.py secret"] = "shop.py",
    ["node --max-old-space-size=400 -r ./trace.js dist/server secret"] = "server",
    ["nodejs --expose-gc shop.mjs secret"] = "shop.mjs",
    ["dotnet /app/Shop.dll secret"] = "Shop.dll",
    ["dotnet exec --runtimeconfig a.json Shop.dll secret.dll"] = "Shop.dll",
  } do
    t.equal(main_of(line), expected, line)
  end
end)

t.test("a word that may be an argument, an option's value or code is never taken", function()
  for _, line in ipairs {
    "",
    "java",
    "java -cp secret",
    "java @options secret",
    "java -jar @options secret",
    "java --new-option secret Main",
    "javac secret",
    "python3 -c secret",
    "python3 -Ic secret secret",
    "python3 - secret",
    "python3 -- - secret",
    "python3 -X secret",
    "node -e secret secret.js",
    "node --eval=secret secret.js",
    "node --title secret shop.js",
    "node - secret.js",
    "dotnet run secret.dll",
    "gunicorn: worker [secret]",
    "./server secret.py",
    "java " .. ("x"):rep(1000),
  } do
    t.equal(main_of(line), nil, line)
  end
end)
