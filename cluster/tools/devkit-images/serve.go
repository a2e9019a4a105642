package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	containerd "github.com/containerd/containerd/v2/client"
	"google.golang.org/grpc"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// service stands between the kubelet and containerd. It asks devkit's puller, on the host, for each image
// that a pod names, and gives containerd the stub that comes back. The host's cache alone says what is there.
type service struct {
	cri.UnimplementedImageServiceServer
	client *containerd.Client
	images cri.ImageServiceClient
	puller string
	bare   map[string]bool // the names of the node's own images
	lock   sync.Mutex      // held during an import
}

// question and answer are what devkit/providers/embedded/puller.py reads and writes.
type question struct {
	Name  string          `json:"name"`
	Pull  bool            `json:"pull"`
	Login *cri.AuthConfig `json:"login"`
}

type answer struct {
	Stub  []byte `json:"stub"`
	Error string `json:"error"`
}

func serve(ctx context.Context, socket, containerdSocket, puller, bareImages string) error {
	client, err := containerd.New(containerdSocket, containerd.WithDefaultNamespace("k8s.io"))
	if err != nil {
		return err
	}
	if _, err := client.IsServing(ctx); err != nil { // waits for containerd, which starts at the same time
		return err
	}
	images := cri.NewImageServiceClient(client.Conn().(*grpc.ClientConn))
	s := &service{client: client, images: images, puller: puller, bare: map[string]bool{}}

	archive, err := os.ReadFile(bareImages)
	if err != nil {
		return err
	}
	imported, err := s.add(ctx, archive)
	if err != nil {
		return err
	}
	for name := range imported {
		s.bare[name] = true
	}

	os.Remove(socket)
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	cri.RegisterImageServiceServer(server, s)
	return server.Serve(listener)
}

func (s *service) ImageStatus(ctx context.Context, request *cri.ImageStatusRequest) (*cri.ImageStatusResponse, error) {
	if s.bare[request.GetImage().GetImage()] {
		return s.images.ImageStatus(ctx, request)
	}
	image, err := s.get(ctx, question{Name: request.GetImage().GetImage()})
	return &cri.ImageStatusResponse{Image: image}, err
}

func (s *service) PullImage(ctx context.Context, request *cri.PullImageRequest) (*cri.PullImageResponse, error) {
	name := request.GetImage().GetImage()
	if s.bare[name] {
		status, err := s.images.ImageStatus(ctx, &cri.ImageStatusRequest{Image: request.Image})
		return &cri.PullImageResponse{ImageRef: status.GetImage().GetId()}, err
	}
	image, err := s.get(ctx, question{Name: name, Pull: true, Login: request.Auth})
	return &cri.PullImageResponse{ImageRef: image.GetId()}, err
}

func (s *service) ListImages(ctx context.Context, request *cri.ListImagesRequest) (*cri.ListImagesResponse, error) {
	return s.images.ListImages(ctx, request)
}

func (s *service) RemoveImage(ctx context.Context, request *cri.RemoveImageRequest) (*cri.RemoveImageResponse, error) {
	return s.images.RemoveImage(ctx, request)
}

func (s *service) ImageFsInfo(ctx context.Context, request *cri.ImageFsInfoRequest) (*cri.ImageFsInfoResponse, error) {
	return s.images.ImageFsInfo(ctx, request)
}

// get returns the image as containerd has it, or nil if the cache lacks it.
func (s *service) get(ctx context.Context, asked question) (*cri.Image, error) {
	stub, err := s.ask(ctx, asked)
	if stub == nil || err != nil {
		return nil, err
	}
	imported, err := s.add(ctx, stub)
	for _, image := range imported {
		return image, nil
	}
	return nil, err
}

func (s *service) ask(ctx context.Context, asked question) ([]byte, error) {
	connection, err := new(net.Dialer).DialContext(ctx, "unix", s.puller)
	if err != nil {
		return nil, fmt.Errorf("devkit's puller does not answer: %w", err)
	}
	defer connection.Close()
	defer context.AfterFunc(ctx, func() { connection.Close() })()

	var reply answer
	if err := json.NewEncoder(connection).Encode(asked); err != nil {
		return nil, err
	}
	if err := json.NewDecoder(connection).Decode(&reply); err != nil {
		return nil, fmt.Errorf("devkit's puller broke off: %w", err)
	}
	if reply.Error != "" {
		return nil, errors.New(reply.Error)
	}
	return reply.Stub, nil
}

// add imports an archive, and returns its images by name once containers can be made of them.
func (s *service) add(ctx context.Context, archive []byte) (map[string]*cri.Image, error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	records, err := s.client.Import(ctx, bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	added := map[string]*cri.Image{}
	for _, record := range records {
		image := containerd.NewImage(s.client, record)
		if err := image.Unpack(ctx, "native"); err != nil {
			return nil, err
		}
		config, err := image.Config(ctx)
		if err != nil {
			return nil, err
		}
		if added[record.Name], err = s.await(ctx, config.Digest.String()); err != nil {
			return nil, err
		}
	}
	return added, nil
}

// await waits for containerd's CRI plug-in, which starts late, and hears of an import after it is done.
func (s *service) await(ctx context.Context, id string) (*cri.Image, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		status, err := s.images.ImageStatus(ctx, &cri.ImageStatusRequest{Image: &cri.ImageSpec{Image: id}})
		if status.GetImage() != nil {
			return status.Image, nil
		}
		if ctx.Err() != nil {
			return nil, fmt.Errorf("containerd does not list the image %s: %w", id, errors.Join(ctx.Err(), err))
		}
		time.Sleep(10 * time.Millisecond)
	}
}
