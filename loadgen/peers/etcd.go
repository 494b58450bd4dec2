package peers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"kaiso.dev/kaiso/loadgen/child"
)

// etcdQuotaBytes is the most that etcd advises. Its default would end a long run.
const etcdQuotaBytes = 8 << 30

type etcdClient struct{ *clientv3.Client }

func (s *Server) startEtcd(ctx context.Context, program string, options Options) error {
	addresses, err := s.holdAddresses(2 * options.Members)
	if err != nil {
		return err
	}
	endpoints, peerAddresses := addresses[:options.Members], addresses[options.Members:]
	var members []string
	for i, address := range peerAddresses {
		members = append(members, fmt.Sprintf("member-%d=http://%s", i+1, address))
	}
	for i, member := range members {
		name, peerURL, _ := strings.Cut(member, "=")
		dir, clientURL := filepath.Join(options.Dir, name), "http://"+endpoints[i]
		process, err := child.Start(ctx, dir+".log", program, "--name", name, "--data-dir", dir,
			"--listen-client-urls", clientURL, "--advertise-client-urls", clientURL,
			"--listen-peer-urls", peerURL, "--initial-advertise-peer-urls", peerURL,
			"--initial-cluster", strings.Join(members, ","),
			"--quota-backend-bytes", fmt.Sprint(cmp.Or(options.QuotaBytes, etcdQuotaBytes)), "--log-level", "error")
		if err != nil {
			return err
		}
		s.processes = append(s.processes, process)
	}

	client, err := clientv3.New(clientv3.Config{Endpoints: endpoints, Logger: zap.NewNop()})
	if err != nil {
		return err
	}
	s.client, s.Endpoints = etcdClient{client}, endpoints
	leader := ""
	for i, endpoint := range endpoints {
		if err := s.processes[i].Await(func() error {
			ctx, cancel := context.WithTimeout(ctx, probeTimeout)
			defer cancel()
			status, err := client.Status(ctx, endpoint)
			switch {
			case err != nil:
				return err
			case status.Leader == 0:
				return errors.New("it has no leader")
			case status.Leader == status.Header.MemberId:
				leader = endpoint
			}
			return nil
		}); err != nil {
			return err
		}
	}
	// Kaiso's SDK calls the leader, so etcd too is spared the hop from a follower.
	if leader != "" {
		client.SetEndpoints(leader)
	}
	return nil
}

func (c etcdClient) Get(ctx context.Context, key []byte) ([]byte, bool, error) {
	response, err := c.Client.Get(ctx, string(key))
	if err != nil || len(response.Kvs) == 0 {
		return nil, false, err
	}
	return response.Kvs[0].Value, true, nil
}

func (c etcdClient) Put(ctx context.Context, key, value []byte) error {
	_, err := c.Client.Put(ctx, string(key), string(value))
	return err
}
