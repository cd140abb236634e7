# A tag vX.Y.Z publishes the binaries, the image and the chart. It needs the variables REGISTRY_HOST
# and REGISTRY_PATH, and the secrets REGISTRY_USERNAME and REGISTRY_PASSWORD.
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
          # An old Ubuntu, so that the binary asks for an old C library.
          - {runner: ubuntu-22.04, platform: linux-amd64}
          - {runner: ubuntu-22.04-arm, platform: linux-arm64}
          - {runner: macos-15, platform: darwin-arm64}
    runs-on: ${{ matrix.runner }}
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
