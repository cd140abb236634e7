# shellcheck shell=bash
# Sourced from the repository's root by the scripts that need the test bed's programs.

# ARGOCD_VERSION picks another Argo CD. Each version gets a folder of its own.
argocd_version=${ARGOCD_VERSION:-3.4.3}
tools_dir=$PWD/.tools/argocd-$argocd_version
tools_packages=(
  "argocd-cli=$argocd_version" kubernetes-server=1.34 kubernetes-client=1.34 etcd redis-server
  kubernetes-helm kustomize prometheus shellcheck actionlint
)

# Prints the first of its arguments that is a program on PATH.
first_on_path() {
  local program
  for program; do
    if type -P "$program" >/dev/null; then
      echo "$program"
      return
    fi
  done
  return 1
}

# conda-forge's Prometheus comes without promtool. Unpacking Debian's package starts no service.
install_promtool() {
  local scratch
  type -P apt-get >/dev/null || return 1
  scratch=$(mktemp -d)
  mkdir -p "$scratch/lists/partial"
  (
    cd "$scratch" || exit
    # Lists of its own, since the system's may be missing and only root can fetch them.
    apt=(apt-get -qq -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch" -o APT::Sandbox::User="$(id -un)")
    "${apt[@]}" update
    # Newer releases have a package for promtool alone.
    { "${apt[@]}" download promtool 2>/dev/null || "${apt[@]}" download prometheus; } &&
      dpkg-deb --extract ./*.deb . && install usr/bin/promtool "$tools_dir/bin"
  ) >&2
  rm -rf "$scratch"
  [[ -x $tools_dir/bin/promtool ]]
}

install_tools() {
  local installer
  if ! installer=$(first_on_path micromamba mamba conda); then
    echo "The test bed's programs come from conda-forge, but none of micromamba, mamba and conda" >&2
    echo "is on PATH. To get one: https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
    return 1
  fi
  echo "Installing etcd, Kubernetes and Argo CD $argocd_version into ${tools_dir#"$PWD"/} with $installer (about 1 GB, once)." >&2
  rm -rf "$tools_dir"
  if ! "$installer" create --yes --quiet --prefix "$tools_dir" \
    --override-channels --channel conda-forge "${tools_packages[@]}" >&2; then
    echo "$installer could not install them." >&2
    return 1
  fi
  # Written last, so that an interrupted installation is done again.
  echo "${tools_packages[*]}" >"$tools_dir/installed"
}

# Puts the programs on PATH, installing them first if need be. If they cannot be had it says why
# and returns 1; in CI it ends the script instead.
use_tools() {
  if [[ $(cat "$tools_dir/installed" 2>/dev/null) == "${tools_packages[*]}" ]] || install_tools; then
    export PATH=$tools_dir/bin:$PATH
    if ! type -P promtool >/dev/null && ! install_promtool; then
      echo "promtool is not on PATH, and apt could not supply it. It comes with Prometheus." >&2
    fi
  elif [[ ${CI:-} == true ]]; then
    echo "error: CI needs these programs." >&2
    exit 1
  else
    return 1
  fi
}

# Installs what drives the browser, and what checks the page's scripts. Returns 1 without npm.
use_browser_tools() {
  local marker=tests/browser/node_modules/installed.json
  type -P npm >/dev/null || return 1
  if ! cmp -s tests/browser/package-lock.json "$marker"; then
    npm ci --prefix tests/browser --ignore-scripts --no-audit --no-fund >&2 &&
      cp tests/browser/package-lock.json "$marker"
  fi
}

# Only CI calls this, since it changes the system.
install_chromium() {
  if ! first_on_path chromium chromium-browser google-chrome >/dev/null; then
    apt-get -qq update
    DEBIAN_FRONTEND=noninteractive apt-get -qq install --yes --no-install-recommends chromium fonts-dejavu-core >/dev/null
  fi
}

require_cargo() {
  if ! type -P cargo >/dev/null; then
    echo "error: cargo is not on PATH. To get Rust: https://rustup.rs" >&2
    exit 1
  fi
}
