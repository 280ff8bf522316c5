# The toolchains that build inside and outside the sandbox. The stand-in registry serves Maven's plugins from Debian's.
command -v javac >/dev/null || apt_install default-jdk-headless
apt_install golang-go iproute2 junit5 libmaven-compiler-plugin-java libmaven-resources-plugin-java maven \
  postgresql pre-commit python3-venv

toolchains=$PWD/target/ci/toolchains
[ -x "$toolchains/bin/gradle" ] || micromamba create -y -q -p "$toolchains" -c conda-forge 'gradle>=9' uv
# The rest of that folder would hide the machine's own Java.
mkdir -p "$toolchains/programs"
ln -sf ../bin/gradle ../bin/uv "$toolchains/programs"
export PATH=$PATH:$toolchains/programs
