package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime/pprof"
)

// A profile says how a trial is profiled.
type profile struct {
	prefix  string // "" for none
	perf    bool
	seconds int // a server's profile cannot be stopped early, so its length is fixed beforehand
}

func (t *trial) startProfile(ctx context.Context) (stop func(), err error) {
	if t.profile.prefix == "" {
		return func() {}, nil
	}
	for i, s := range t.servers {
		if s.profilePort == 0 {
			continue
		}
		url := fmt.Sprintf("http://%s/debug/pprof/profile?seconds=%d", loopback(s.profilePort), t.profile.seconds)
		done := make(chan error, 1)
		go func() { done <- download(ctx, url, fmt.Sprintf("%s-server%d.prof", t.profile.prefix, i)) }()
		t.onClose(func() error { return <-done })
	}
	file, err := os.Create(t.profile.prefix + "-bench.prof")
	if err != nil {
		return nil, err
	}
	t.onClose(file.Close)
	return pprof.StopCPUProfile, pprof.StartCPUProfile(file)
}

func download(ctx context.Context, url, path string) error {
	body, err := fetch(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	return os.WriteFile(path, body, 0o600)
}

var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: slots}}

// fetch sends an event, or nothing, and returns the body of a 200 response.
func fetch(ctx context.Context, method, url string, event []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(event))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/cloudevents+json")
	response, err := httpClient.Do(request)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return body, errors.Join(err, response.Body.Close())
}
