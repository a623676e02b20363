# A tag v<VERSION> publishes the images, and a release with the package, the manifests and the OLM bundle.
# It needs the variables IMAGE_PREFIX (host/organisation) and REGISTRY_USER, and the secret REGISTRY_PASSWORD.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yaml

  release:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
    env:
      IMAGE_PREFIX: ${{ vars.IMAGE_PREFIX }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Name the images after the tag
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -qxF "VERSION := $version" Makefile || { echo "The Makefile has another version." >&2; exit 1; }
          echo "IMG=${IMAGE_PREFIX:?}/itz-deployer:$version" >>"$GITHUB_ENV"
          echo "RUNNER_IMG=$IMAGE_PREFIX/itz-deployer-runner:$version" >>"$GITHUB_ENV"
      - run: make deps
      - name: Build
        run: |
          make -j"$(nproc)"
          make dist runner-build bundle
          make -s manifests >build/dist/install.yaml
          tar -C build/dist -czf build/dist/olm-bundle.tar.gz --remove-files bundle
          cd build/dist && sha256sum -- * >../SHA256SUMS && mv ../SHA256SUMS .
      - name: Push the images
        env:
          REGISTRY_USER: ${{ vars.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login --username "$REGISTRY_USER" --password-stdin "${IMAGE_PREFIX%%/*}" <<<"$REGISTRY_PASSWORD"
          make docker-push runner-push
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes build/dist/*
