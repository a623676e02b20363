local Site = require("spec.support.site")
local cluster = require("spec.support.cluster")
local files = require("spec.support.files")
local make = require("spec.support.make")
local needs = require("spec.support.needs")
local rt = require("deployer.native").rt
local shell = require("spec.support.shell")

local HOME = "/opt/my tools: a;b/deployer"
local FEDORA_ROOTS = "/etc/pki/tls/certs/ca-bundle.crt"
local FEDORA_HOSTS = "hosts: files myhostname mdns4_minimal [NOTFOUND=return] resolve [!UNAVAIL=return] dns\n"

-- Runs the command of its own name in the bare root, with none of this side's variables.
local ENTER = [[#!/bin/sh
exec unshare --map-root-user --mount sh -c 'mount --rbind /proc "$0/proc" && mount --rbind /dev "$0/dev" &&
  exec chroot "$0" env -i PATH=/usr/local/bin:/usr/bin:/bin KUBECONFIG=/kubeconfig "$@"' %s "${0##*/}" "$@"
]]

local EXEC_PLUGIN = [[#!/bin/sh
{ env; cat /proc/$$/maps; } >/tmp/plugin
echo '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "%s"}}'
]]

local function write_program(path, text)
  shell.run({ "chmod", "+x", files.write(path, text) })
end

describe("the archive", function()
  local dist, archive
  lazy_setup(function()
    dist = files.temp_dir()
    archive = make({ "archive", "DIST=" .. dist })
  end)

  it("has checksums and a krew manifest, and no link, which krew would refuse", function()
    make({ "checksums", "DIST=" .. dist, "RELEASE_URL=https://releases.test/v1/" })
    local name = archive:match("[^/]+$")
    assert.equal(
      ("deployer.yaml: OK\n%s: OK"):format(name),
      shell.run({ "sha256sum", "-c", "SHA256SUMS" }, { cwd = dist })
    )
    local platform = rt.yaml.decode(files.read(dist .. "/deployer.yaml"))[1].spec.platforms[1]
    assert.equal("https://releases.test/v1/" .. name, platform.uri)
    assert.equal(rt.hash.sha256(files.read(archive)), platform.sha256)
    assert.same({ os = "linux", arch = shell.run({ "dpkg", "--print-architecture" }) }, platform.selector.matchLabels)
    local listing = shell.run({ "tar", "-tvf", archive })
    assert.truthy(listing:find(platform.files[1].from:gsub("%*$", platform.bin) .. "\n", 1, true))
    assert.is_nil(listing:match("\n[^-d][^\n]*"))
    for _, package in ipairs({ "libc6", "lua5.4", "lua-busted", "lua-penlight", "libyaml-0-2" }) do
      assert.truthy(listing:find(("third-party/%s.copyright"):format(package), 1, true), package)
    end
  end)

  needs.describe("chroot", "in a bare Debian 13 with Fedora's paths", function()
    local root, outside

    lazy_setup(function()
      root, outside = files.temp_dir(), files.temp_dir()
      local bare = shell.run({ "tools/debian-root", "trixie" }, { timeout = 600 })
      local unwanted = { "--exclude=./dev/*", "--exclude=./etc/ssl", "--exclude=./usr/lib/ssl", "--exclude=gconv" }
      shell.run(shell.words({ "tar", "-x", "--no-same-owner", "-f", bare, "-C", root }, unwanted))
      files.write(root .. "/etc/nsswitch.conf", FEDORA_HOSTS)
      -- Lua's search path cannot hold a semicolon, so the kit gets a copy in a folder without one.
      for folder, commands in pairs({
        [HOME] = { "itz-deployer", "kubectl-deployer" },
        ["/opt/my kit"] = { "itz-deployer-test" },
      }) do
        shell.run({ "mkdir", "-p", root .. folder })
        shell.run({ "tar", "-x", "--no-same-owner", "--strip-components=1", "-f", archive, "-C", root .. folder })
        for _, command in ipairs(commands) do
          shell.run({ "ln", "-s", folder .. "/bin/" .. command, root .. "/usr/local/bin" })
          write_program(outside .. "/" .. command, ENTER:format(shell.quote(root)))
        end
      end
    end)

    it("checks and tests a policy", function()
      local policy = "/opt/my kit/share/itz-deployer/examples/policies/allow-list"
      shell.run({ outside .. "/itz-deployer", "check", "--policy-dir", policy })
      local output = shell.run({ outside .. "/itz-deployer-test", policy }):gsub("\27%[[%d;]*m", "")
      assert.matches("[1-9]%d* success%a* / 0 failures / 0 errors", output)
    end)

    it("renders a release whose parameters are UTF-16", function()
      files.write(root .. "/app/wide.yaml", "\255\254" .. ("size: enormous\n"):gsub(".", "%0\0"))
      files.write(root .. "/app/pipeline.yaml", Site.FILES["pipeline.yaml"])
      files.write(root .. "/app/pipelinerun.yaml", Site.FILES["pipelinerun.yaml"])
      local deployment = "{apiVersion: techzone.techzone.ibm.com/v1alpha1, kind: Deployment, metadata: {name: a},"
        .. " spec: {repoName: a, release: v1, parameters: wide.yaml}}"
      local command = { outside .. "/itz-deployer", "render", "-", "--repo", "/app" }
      assert.matches("enormous", shell.run(command, { stdin = deployment }))
    end)

    it("starts no operator as the kubectl plugin", function()
      assert.equal(2, shell.try({ outside .. "/kubectl-deployer" }).status)
    end)

    needs.it("node", "runs and follows a playbook, with the host's names, roots and exec plugin", function()
      local site = Site.start({ operator = false })
      finally(function()
        site:stop()
      end)
      files.write(root .. FEDORA_ROOTS, files.read(site.git.ca_file) .. files.read(cluster.ca_file()))
      local address, port = cluster.server():match("//(.*):(%d+)")
      files.write(root .. "/etc/hosts", address .. " kubernetes.default.svc\n")
      write_program(root .. "/usr/local/bin/sign-in", EXEC_PLUGIN:format(cluster.admin_token()))
      local kubeconfig = cluster.kubeconfig({
        cluster = { server = "https://kubernetes.default.svc:" .. port },
        user = {
          exec = { apiVersion = "client.authentication.k8s.io/v1", command = "sign-in", interactiveMode = "Never" },
        },
      })
      files.write(root .. "/kubeconfig", files.read(kubeconfig))
      local operator = site:start_operator({ binary = outside .. "/itz-deployer" })

      site:deploy("unpacked", { ansible = { ansiblePlaybook = "playbook.yml" } })
      assert.equal(site.app:head(), site:wait("unpacked", "Succeeded").commit)
      assert.matches(
        "Succeeded",
        shell.run({ outside .. "/kubectl-deployer", "follow", "unpacked", "-n", site.namespace })
      )

      local maps = files.read(("/proc/%d/maps"):format(operator.pid))
      assert.truthy(maps:find(HOME .. "/lib/libcurl", 1, true))
      assert.is_nil(maps:match("[^\n]*/usr/lib/[^\n]*"))
      local child = files.read(root .. "/tmp/plugin")
      assert.matches("/usr/lib/%S+/libc%.so", child)
      assert.is_nil(child:match("[^\n]*/opt/[^\n]*") or child:match("LD_%u+"))

      -- With another caBundle, only the system's roots vouch for Git and IBM Cloud.
      operator:stop()
      site:configure({ caBundle = files.read(cluster.ca_file()) })
      site:start_operator({ binary = outside .. "/itz-deployer" })
      site:deploy("trusting")
      site:wait("trusting", "Running")
    end)
  end)
end)
