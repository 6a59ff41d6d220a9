# For builders that want a Dockerfile. make dist writes a like image with no container engine.
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETARCH
ARG VERSION
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN GOARCH=$TARGETARCH make build ${VERSION:+VERSION=$VERSION}

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/restate-operator /app/
USER 1000:3000
EXPOSE 8080
ENTRYPOINT ["/app/restate-operator"]
