# CONTRIBUTING.md describes what this publishes, and what it needs.
name: Release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    uses: ./.github/workflows/ci.yaml

  publish:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
      packages: write
      id-token: write
      attestations: write
    steps:
      - uses: actions/checkout@d23441a48e516b6c34aea4fa41551a30e30af803 # v6.1.0
        with:
          persist-credentials: false
      - uses: actions/setup-node@249970729cb0ef3589644e2896645e5dc5ba9c38 # v6.5.0
        with:
          node-version: 24
          package-manager-cache: false
      - uses: azure/setup-helm@1a275c3b69536ee54be43f2070a358922e12c8d4 # v4.3.1
        with:
          version: v4.2.0
      - uses: docker/setup-buildx-action@8d2750c68a42422c14e847fe6c8ac0403b4cbd6f # v3.12.0

      - name: Check the tag, and name what is published
        run: |
          version=$(node --print "require('./package.json').version")
          if [[ $GITHUB_REF_NAME != "v$version" ]]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but package.json has $version. Tag the commit that sets the version."
            exit 1
          fi
          [[ $version == *-* ]] && channel=next || channel=latest
          {
            echo "VERSION=$version"
            echo "CHANNEL=$channel"
            echo "IMAGE=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/jobgate"
            echo "CHARTS=oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
          } >>"$GITHUB_ENV"

      - name: Pack the npm package
        run: |
          npm ci --ignore-scripts
          # npm accepts provenance only from the repository that the package names.
          npm pkg set repository.type=git "repository.url=git+$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"
          mkdir release
          npm pack --pack-destination release

      - uses: docker/login-action@c94ce9fb468520275223c153574b00df6fe4bcc9 # v3.7.0
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Publish the image
        id: image
        uses: docker/build-push-action@10e90e3645eae34f1e60eeb005ba3a3d33f178e8 # v6.19.2
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          tags: ${{ env.IMAGE }}:${{ env.VERSION }}
          labels: |
            org.opencontainers.image.source=${{ github.server_url }}/${{ github.repository }}
            org.opencontainers.image.revision=${{ github.sha }}
            org.opencontainers.image.version=${{ env.VERSION }}
          sbom: true
          provenance: mode=max
          push: true
      - name: Start the published image
        env:
          DIGEST: ${{ steps.image.outputs.digest }}
        run: test "$(docker run --rm --read-only "$IMAGE@$DIGEST" --version)" = "$VERSION"

      - name: Package the chart and the plain manifest
        env:
          DIGEST: ${{ steps.image.outputs.digest }}
        run: node scripts/package-chart.js "$IMAGE@$DIGEST" release

      - name: Sign the provenance of the image
        uses: actions/attest-build-provenance@96278af6caaf10aea03fd8d33a09a777ca52d62f # v3.2.0
        with:
          subject-name: ${{ env.IMAGE }}
          subject-digest: ${{ steps.image.outputs.digest }}
          push-to-registry: true
      - name: Sign the provenance of the files
        uses: actions/attest-build-provenance@96278af6caaf10aea03fd8d33a09a777ca52d62f # v3.2.0
        with:
          subject-path: release/*

      - name: Publish the chart
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push "release/jobgate-chart-$VERSION.tgz" "$CHARTS"
      # npm trusts this workflow by its OIDC identity, so the repository stores no token.
      - name: Publish the npm package
        run: npm publish "./release/jobgate-$VERSION.tgz" --tag "$CHANNEL" --access public --provenance
      - name: Publish the files
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          flags=(--verify-tag --generate-notes)
          [[ $CHANNEL == latest ]] || flags+=(--prerelease)
          gh release create "$GITHUB_REF_NAME" "${flags[@]}" release/*
