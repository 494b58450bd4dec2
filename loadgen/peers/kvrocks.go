package peers

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"

	"github.com/redis/go-redis/v9"

	"kaiso.dev/kaiso/loadgen/child"
)

type redisClient struct{ *redis.Client }

func (s *Server) startKvrocks(ctx context.Context, program string, options Options) error {
	addresses, err := s.holdAddresses(1)
	if err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(addresses[0])
	mebibytes := func(bytes uint64) uint64 { return max(bytes>>20, 1) }
	var arguments []string
	for name, value := range map[string]any{
		"bind": host, "port": port, "dir": options.Dir, "backup-dir": filepath.Join(options.Dir, "backup"),
		"pidfile": filepath.Join(options.Dir, "kvrocks.pid"), "log-dir": "stdout", "log-level": "warning",

		"rocksdb.write_options.sync":         "yes",
		"rocksdb.block_cache_size":           mebibytes(options.Engine.BlockCacheBytes),
		"rocksdb.write_buffer_size":          mebibytes(options.Engine.MemtableBytes),
		"rocksdb.max_write_buffer_number":    2,
		"rocksdb.target_file_size_base":      mebibytes(options.Engine.TableFileBytes),
		"rocksdb.max_bytes_for_level_base":   options.Engine.BaseLevelBytes,
		"rocksdb.max_background_jobs":        options.Engine.BackgroundThreads,
		"rocksdb.max_background_flushes":     -1, // Both follow from the jobs.
		"rocksdb.max_background_compactions": -1,
	} {
		arguments = append(arguments, "--"+name, fmt.Sprint(value))
	}
	process, err := child.Start(ctx, filepath.Join(options.Dir, "output.log"), program, arguments...)
	if err != nil {
		return err
	}
	s.processes = append(s.processes, process)
	// The client would log each refused connection.
	if err := process.Await(func() error {
		connection, err := net.DialTimeout("tcp", addresses[0], probeTimeout)
		if err != nil {
			return err
		}
		return connection.Close()
	}); err != nil {
		return err
	}
	client := redis.NewClient(&redis.Options{Addr: addresses[0], PoolSize: options.Callers, ReadTimeout: callTimeout, Protocol: 2})
	s.client = redisClient{client}
	return client.Ping(ctx).Err()
}

func (c redisClient) Get(ctx context.Context, key []byte) ([]byte, bool, error) {
	value, err := c.Client.Get(ctx, string(key)).Bytes()
	if errors.Is(err, redis.Nil) {
		return nil, false, nil
	}
	return value, err == nil, err
}

func (c redisClient) Put(ctx context.Context, key, value []byte) error {
	return c.Set(ctx, string(key), value, 0).Err()
}
