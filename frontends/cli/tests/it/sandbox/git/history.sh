# Makes the workspace a fresh clone of a team's repository, whose branches change the settings of agents.
git config --global init.defaultBranch main
git config --global protocol.file.allow always
# A test may give the files to another user, which must not make them look changed.
git config --global core.checkStat minimal
git config --global core.trustCtime false
commit() { git add --all && git commit --quiet --message "$1"; }
settings() { printf '{\n"model": "%s",\n"a": 1,\n"b": 2,\n"c": 3,\n"theme": "%s"\n}\n' "$1" "$2" >.claude/settings.json; }

cd "$TMPDIR"
git init --quiet library
(cd library && echo one >lib.txt && commit 'Start the library' && echo two >>lib.txt && commit 'Extend it')

git init --quiet team
cd team
mkdir .claude src docs
settings small light
echo 'one' >README.md
echo 'fn main() {}' >src/main.rs
echo 'guide' >docs/guide.md
printf '#!/bin/sh\n' >run.sh
chmod +x run.sh
ln -s README.md link
commit 'Start'
git tag --annotate v1 --message 'First'

git switch --quiet --create settings
settings large light
echo '{"mcpServers": {"docs": {"command": "docs-server"}}}' >.mcp.json
commit 'Add a server and choose a model'
echo 'more' >>docs/guide.md
commit 'Extend the guide'

git switch --quiet --create theme main
settings small dark
commit 'Choose a theme'

git switch --quiet --create rival main
settings medium light
commit 'Choose another model'

git switch --quiet --create agents main
mkdir .minimax .codex
echo '{"deny": ["read(.env)"]}' >.minimax/permission.json
echo 'model = "x"' >.codex/config.toml
commit 'Set up more agents'

git switch --quiet --create no-settings main
git rm --quiet -r .claude
commit 'Drop the settings'

git switch --quiet --create with-library main
git submodule --quiet add "$TMPDIR/library" vendor/library
git config --file .gitmodules submodule.vendor/library.url ../library
commit 'Add the library'

rm -rf vendor
git switch --quiet main
echo 'two' >>README.md
commit 'Extend the README'

git clone --quiet --bare . ../origin.git
git clone --quiet "$TMPDIR/origin.git" "$TMPDIR/../workspace"
