# A tag vX.Y.Z publishes the binaries, the image and the chart. It needs the variables REGISTRY_HOST
# and REGISTRY_PATH, and the secrets REGISTRY_USERNAME and REGISTRY_PASSWORD.
# The Linux binaries run on glibc 2.35 and later, as in Ubuntu 22.04.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  REGISTRY: ${{ vars.REGISTRY_HOST }}/${{ vars.REGISTRY_PATH }}

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: The tag is the version, and there is a registry
        run: |
          grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          [[ $REGISTRY == ?*/?* ]]

  ci:
    needs: check
    uses: ./.github/workflows/ci.yaml

  binaries:
    needs: ci
    strategy:
      matrix:
        include:
          # Built on Debian 12, as the image is. The runner's own C library is newer than many users have.
          - {runner: ubuntu-24.04, container: "rust:1.95-bookworm", platform: linux-amd64}
          - {runner: ubuntu-24.04-arm, container: "rust:1.95-bookworm", platform: linux-arm64}
          - {runner: macos-15, container: "", platform: darwin-arm64}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: |
          rustup toolchain install stable --profile minimal
          cargo +stable build --release --locked --bin echelon
          tar -czf "echelon-$GITHUB_REF_NAME-$PLATFORM.tar.gz" LICENSE -C target/release echelon
      - name: It runs on glibc 2.35
        if: runner.os == 'Linux'
        shell: bash
        run: |
          needed=$(objdump --private-headers target/release/echelon | grep -oP 'GLIBC_2\.\K[0-9]+' | sort -n | tail -1)
          echo "It needs glibc 2.$needed."
          ((needed <= 35))
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: echelon-*.tar.gz

  images:
    needs: ci
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, arch: amd64}
          - {runner: ubuntu-24.04-arm, arch: arm64}
    runs-on: ${{ matrix.runner }}
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY_HOST }}
          username: ${{ secrets.REGISTRY_USERNAME }}
          password: ${{ secrets.REGISTRY_PASSWORD }}
      - run: |
          image=$REGISTRY/echelon:${GITHUB_REF_NAME#v}-$ARCH
          docker build --tag "$image" .
          docker push "$image"

  publish:
    needs: [binaries, images]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          pattern: "{linux,darwin}-*"
          merge-multiple: true
      - uses: docker/login-action@v3
        with:
          registry: ${{ vars.REGISTRY_HOST }}
          username: ${{ secrets.REGISTRY_USERNAME }}
          password: ${{ secrets.REGISTRY_PASSWORD }}
      - name: Join the images under one tag
        run: |
          image=$REGISTRY/echelon:${GITHUB_REF_NAME#v}
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Push the chart, with the image's name in it
        run: |
          sed -i "s|registry.example.com/echelon|$REGISTRY/echelon|; /A placeholder/d" charts/echelon/values.yaml
          helm package charts/echelon --destination dist
          helm push dist/echelon-*.tgz "oci://$REGISTRY/charts"
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          cp crds/*.yaml dist
          (cd dist && sha256sum -- * >../SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/* SHA256SUMS
