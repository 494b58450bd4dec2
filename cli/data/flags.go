package data

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/cli/resume"
	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/internal/size"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// rangeFlags select keys.
type rangeFlags struct{ prefix, start, end string }

func (f *rangeFlags) register(command *cobra.Command) {
	command.Flags().StringVar(&f.prefix, "prefix", "", "only the keys that begin with `TEXT`")
	command.Flags().StringVar(&f.start, "start", "", "only `KEY` and the keys after it")
	command.Flags().StringVar(&f.end, "end", "", "only the keys before `KEY`")
}

func (f *rangeFlags) keys() kaiso.Range {
	return kaiso.Range{Prefix: []byte(f.prefix), Start: []byte(f.start), End: []byte(f.end)}
}

func (f *rangeFlags) span() routing.Span {
	keys := f.keys()
	return routing.SpanOf(&kaisov1.KeyRange{Prefix: keys.Prefix, Start: keys.Start, End: keys.End})
}

func (f *rangeFlags) check() error {
	if f.span().Empty() {
		return errors.New("no key can meet all of --prefix, --start and --end: keys are in the order of their bytes, and --end is left out")
	}
	return nil
}

// transferFlags are those of import, export and checksum.
type transferFlags struct {
	rangeFlags
	rate                   size.Bytes
	parallel, mostParallel int
	resume                 string
}

func newTransferFlags(command *cobra.Command, parallel, mostParallel int, whatIsParallel string) *transferFlags {
	f := &transferFlags{mostParallel: mostParallel}
	f.register(command)
	command.Flags().Var(&f.rate, "rate", "at most `SIZE` of keys and values a second, such as 20MiB; 0 is no limit")
	command.Flags().IntVar(&f.parallel, "parallel", parallel, whatIsParallel)
	return f
}

func (f *transferFlags) registerResume(command *cobra.Command) {
	command.Flags().StringVar(&f.resume, "resume", "", "keep the progress in `FILE`, and go on from it if it exists")
}

// transfer checks the flags, and finds a wrong address or keyspace, before it runs work.
func (f *transferFlags) transfer(cmd *cobra.Command, keyspace *kaiso.Keyspace, work func(resume.Job) error) error {
	switch {
	case f.parallel < 1 || f.parallel > f.mostParallel:
		return fmt.Errorf("--parallel is %d: give 1 to %d", f.parallel, f.mostParallel)
	case f.rate != 0 && f.rate < size.KiB:
		return fmt.Errorf("--rate counts bytes, and %s a second is too slow: give 1KiB or more", f.rate)
	case cmd.Flags().Changed("resume") && f.resume == "":
		return errors.New("--resume needs the name of a file to keep the progress in")
	}
	if err := f.check(); err != nil {
		return err
	}
	before, err := keyspace.Layout(cmd.Context(), f.keys())
	if err != nil {
		return err
	}
	name := cmd.Flag("keyspace").Value.String()
	if err := work(resume.Job{
		Command: cmd.Name(), ClusterID: before.ClusterID, Keyspace: name, KeyspaceID: before.KeyspaceID, Keys: f.span(),
	}); err != nil {
		return err
	}
	after, err := keyspace.Layout(cmd.Context(), f.keys())
	if err == nil && (after.ClusterID != before.ClusterID || after.KeyspaceID != before.KeyspaceID) {
		return fmt.Errorf("the keyspace %q was replaced meanwhile, so the result is of neither: run the command again", name)
	}
	return err
}

// openProgress returns a nil file without --resume.
func (f *transferFlags) openProgress(job resume.Job, dataPaths ...string) (*resume.File, resume.Progress, error) {
	if f.resume == "" {
		return nil, resume.Progress{}, nil
	}
	for _, path := range dataPaths {
		if isWithin(f.resume, path) {
			return nil, resume.Progress{}, fmt.Errorf("--resume needs a file of its own, apart from %s", path)
		}
	}
	return resume.Open(f.resume, job)
}

func isWithin(path, root string) bool {
	path, pathErr := filepath.Abs(path)
	root, rootErr := filepath.Abs(root)
	relative, err := filepath.Rel(root, path)
	return errors.Join(pathErr, rootErr, err) == nil && filepath.IsLocal(relative)
}
