# The browser that the `browser` tool drives, and the checks of the engine's JavaScript.
apt_install chromium
npm install --silent --no-audit --no-fund --prefix target/ci/javascript typescript@7.1.2 oxlint@1.100.0

for script in engine/*/js/*.js; do
  target/ci/javascript/node_modules/.bin/tsc --allowJs --checkJs --strict --noEmit --target es2024 --types '' "$script"
done
target/ci/javascript/node_modules/.bin/oxlint --deny-warnings engine/*/js
