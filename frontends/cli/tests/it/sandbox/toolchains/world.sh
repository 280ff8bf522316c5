# Sets up what lies outside a project: the stand-ins' certificate and repository, and the user's settings for each tool.
# Its arguments are the stand-ins' names.
cd ../world
names=$(printf 'DNS:%s,' "$@")
new_key='-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes'
openssl req -x509 $new_key -keyout ca.key -out ca.pem -subj '/CN=Test CA' -addext keyUsage=keyCertSign
openssl req -x509 $new_key -keyout key.pem -out cert.pem -subj /CN=Stand-in -CA ca.pem -CAkey ca.key \
  -addext basicConstraints=CA:FALSE -addext "subjectAltName=${names%,}"

git config --global init.defaultBranch main
git config --global http.sslCAInfo "$PWD/ca.pem"
git init git/hooks
cat >git/hooks/.pre-commit-hooks.yaml <<END
- {id: greet, name: greet, entry: greet.sh, language: script, verbose: true}
END
printf '#!/bin/sh\ncat "$@"\n' >git/hooks/greet.sh
chmod +x git/hooks/greet.sh
echo hello >git/hooks/README
git -C git/hooks add .
git -C git/hooks commit --message Start
git -C git/hooks tag v1

mkdir -p ~/.cargo ~/.config/go ~/.config/pip ~/.config/uv ~/.gradle ~/.m2
echo "cacert = $PWD/ca.pem" >~/.curlrc
printf 'registry=https://npm.test/\ncafile=%s\n' "$PWD/ca.pem" >~/.npmrc
printf '[global]\nindex-url = https://pypi.test/simple\ncert = %s\n' "$PWD/ca.pem" >~/.config/pip/pip.conf
printf '[[index]]\nurl = "https://pypi.test/simple"\ndefault = true\n' >~/.config/uv/uv.toml
printf 'GOPROXY=https://go.test\nGOSUMDB=off\n' >~/.config/go/env
cat >~/.cargo/config.toml <<END
source.crates-io.replace-with = "stand-in"
source.stand-in.registry = "sparse+https://index.crates.test/"
http.cainfo = "$PWD/ca.pem"
END
cat >~/.m2/settings.xml <<END
<settings>
  <mirrors><mirror><id>stand-in</id><mirrorOf>*</mirrorOf><url>https://maven.test/</url></mirror></mirrors>
</settings>
END
echo "MAVEN_OPTS=\"\$MAVEN_OPTS -Djavax.net.ssl.trustStore=$PWD/ca.jks\"" >~/.mavenrc
printf 'systemProp.javax.net.ssl.trustStore=%s\nregistry=https://maven.test/\n' "$PWD/ca.jks" >~/.gradle/gradle.properties
