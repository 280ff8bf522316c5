# The filters that worktrees are tested with.
apt_install git-crypt git-lfs
