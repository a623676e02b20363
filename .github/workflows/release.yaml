# A tag v<VERSION> publishes the images and the chart, and a release with the packages, the archives, their checksums,
# the krew manifest, the manifests and the OLM bundle.
# It needs the variables IMAGE_PREFIX (host/organisation) and REGISTRY_USER, and the secret REGISTRY_PASSWORD.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  IMAGE_PREFIX: ${{ vars.IMAGE_PREFIX }}
  REGISTRY_USER: ${{ vars.REGISTRY_USER }}

jobs:
  test:
    uses: ./.github/workflows/test.yaml

  # Each architecture builds on a machine of its own kind, and pushes its images with a suffix to their tags.
  build:
    needs: test
    strategy:
      matrix:
        include:
          - {architecture: amd64, runner: ubuntu-24.04}
          - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    env:
      ARCHITECTURE: ${{ matrix.architecture }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Name the images after the tag
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -qxF "VERSION := $version" Makefile || { echo "The Makefile has another version." >&2; exit 1; }
          {
            echo "IMG=${IMAGE_PREFIX:?}/itz-deployer:$version-$ARCHITECTURE"
            echo "RUNNER_IMG=$IMAGE_PREFIX/itz-deployer-runner:$version-$ARCHITECTURE"
            echo "TOOLS_IMG=$IMAGE_PREFIX/itz-deployer-tools:$version-$ARCHITECTURE"
          } >>"$GITHUB_ENV"
      - name: Build
        run: |
          tools/deps build
          sudo apt-get -qq update
          sudo apt-get -qq install --no-install-recommends dpkg-dev lua-busted lua5.4
          make -j"$(nproc)"
          make deb archive docker-build runner-build tools-build
          tools/image save "$IMG" "build/dist/itz-deployer_${GITHUB_REF_NAME#v}_${ARCHITECTURE}_image.tar"
      - name: Push the images
        env:
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          docker login --username "$REGISTRY_USER" --password-stdin "${IMAGE_PREFIX%%/*}" <<<"$REGISTRY_PASSWORD"
          make docker-push runner-push tools-push
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.architecture }}
          path: build/dist

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          pattern: dist-*
          merge-multiple: true
          path: build/dist
      - run: make deps
      - name: Make the chart, the manifests, the bundle and the checksums
        run: |
          version=${GITHUB_REF_NAME#v}
          export IMG=$IMAGE_PREFIX/itz-deployer:$version RUNNER_IMG=$IMAGE_PREFIX/itz-deployer-runner:$version
          make -j"$(nproc)"
          make chart bundle
          make -s manifests >build/dist/install.yaml
          tar -C build/dist -czf build/dist/olm-bundle.tar.gz --remove-files bundle
          make checksums RELEASE_URL="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
      - name: Push the images for both architectures, and the chart
        env:
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          version=${GITHUB_REF_NAME#v}
          source tools/env.sh
          docker login --username "$REGISTRY_USER" --password-stdin "${IMAGE_PREFIX%%/*}" <<<"$REGISTRY_PASSWORD"
          for name in itz-deployer itz-deployer-runner itz-deployer-tools; do
            image=$IMAGE_PREFIX/$name:$version
            docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          done
          helm registry login --username "$REGISTRY_USER" --password-stdin "${IMAGE_PREFIX%%/*}" <<<"$REGISTRY_PASSWORD"
          helm push "build/dist/itz-deployer-$version.tgz" "oci://$IMAGE_PREFIX/charts"
      - name: Publish the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes build/dist/*
