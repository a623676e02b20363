---The ways in which common tools print a value, by those tools.
local json = require("spec.support.json")
local shell = require("spec.support.shell")

local function python(expression)
  return { expression }
end

local BASE64_LINES = "base64.encodebytes(v.encode()).decode()"
local COMMANDS = {
  ["as it is"] = "cat",
  ["base64 at 76 columns"] = "base64",
  ["base64 at 64 columns"] = "base64 -w 64",
  ["base64 at 7 columns, with CRLF"] = [[base64 -w 7 | sed 's/$/\r/']],
  ["base64 after one byte"] = "(printf x; cat) | base64",
  ["base64 after two bytes, and indented"] = "(printf xy; cat) | base64 | sed 's/^/    /'",
  ["base64 that a line's end cuts at its start"] = "(printf %055d 0; cat) | base64",
  ["base64 as a YAML list of lines"] = "base64 -w 12 | sed 's/^/- /'",
  ["base64 as a JSON list of lines"] = python(("json.dumps(%s.split(), indent=2)"):format(BASE64_LINES)),
  ["base64 in a JSON string"] = python(("json.dumps(%s).replace('/', '\\\\/')"):format(BASE64_LINES)),
  ["base64 in a URL"] = python(("quote(%s, safe='')"):format(BASE64_LINES)),
  ["base64 of JSON"] = python("base64.b64encode(json.dumps({'key': v}).encode()).decode()"),
  ["base64 twice"] = [[(printf '{"auth":"'; (printf me:; cat) | base64 -w 0; echo '"}') | base64 -w 0]],
  ["URL-safe base64"] = python("base64.urlsafe_b64encode(b'\\xfb\\xff' + v.encode()).decode().rstrip('=')"),
  ["percent escapes"] = python("quote(v)"),
  ["percent escapes, twice"] = python("quote(quote(v, safe=''))"),
  ["percent escapes in lower case, for every byte"] = [[od -An -v -tx1 | tr -d '\n' | tr ' ' %]],
  ["a form, with + for a space"] = python("quote_plus(v)"),
  ["hex, as od prints it"] = "od -An -v -tx1",
  ["hex beside offsets and text"] = "(printf xyz; cat) | od -A x -v -tx1z | sed 's/^/00/'",
  ["hex as xxd prints it"] = [[od -A x -v -tx1z | sed -E 's/ (..) (..)\b/ \1\2/g; s/^(\w*)/00\1:/']],
  ["hex in upper case"] = python("v.encode().hex().upper()"),
  ["hex with colons"] = python("v.encode().hex(':')"),
  ["JSON"] = python("json.dumps(v)"),
  ["JSON in UTF-8"] = python("json.dumps(v, ensure_ascii=False)"),
  ["JSON in JSON in JSON"] = python("json.dumps(json.dumps(json.dumps(v)))"),
  ["JSON as Go writes it"] = python([[json.dumps(v).replace('&', '\\u0026').replace('<', '\\u003c')]]),
  ["Python's text"] = python("ascii(v)"),
  ["Python's bytes"] = python("repr(v.encode())"),
  ["HTML"] = python("html.escape(v).encode('ascii', 'xmlcharrefreplace').decode()"),
  ["a shell's single quotes"] = python("shlex.quote(v)"),
  ["bash's printf %q"] = [[LC_ALL=C bash -c 'printf %q "$(cat)"']],
  ["bash's set -x"] = [[bash -c 'value=$(cat); set -x; : "$value"' 2>&1]],
  ["YAML's single quotes, folded"] = python([["'" + textwrap.fill(v.replace("'", "''"), 12, break_long_words=False)]]),
}

---@param value string
---@return table<string, string> text by the name of the encoding
return function(value)
  local texts, members = {}, {}
  for name, command in pairs(COMMANDS) do
    if type(command) == "table" then -- one Python serves them all
      table.insert(members, ("%q: %s"):format(name, command[1]))
    else
      texts[name] = shell.run({ "sh", "-c", command }, { stdin = value })
    end
  end
  local program = "import base64, html, json, shlex, sys, textwrap; from urllib.parse import *; "
    .. ("v = sys.stdin.buffer.read().decode(); print(json.dumps({%s}))"):format(table.concat(members, ", "))
  for name, text in pairs(json.decode(shell.run({ "python3", "-c", program }, { stdin = value }))) do
    texts[name] = text
  end
  return texts
end
