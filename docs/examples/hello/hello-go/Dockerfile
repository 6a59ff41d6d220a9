FROM golang:1.26 AS build
WORKDIR /src
COPY main.go .
RUN go mod init hello && go get github.com/restatedev/sdk-go@v1.2.0 && go mod tidy && CGO_ENABLED=0 go build -o /hello

FROM scratch
COPY --from=build /hello /hello
USER 1000
ENTRYPOINT ["/hello"]
