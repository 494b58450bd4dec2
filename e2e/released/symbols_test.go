package released

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"strings"
	"testing"

	"kaiso.dev/kaiso/e2e/rig"
)

// goSymbols lists what the Go SDK exports, with the types of functions and fields.
func goSymbols(t *testing.T) (names []string) {
	files, _ := filepath.Glob(filepath.Join(checkout, "client-libs/go/*.go"))
	for _, path := range files {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		rig.Must(t, err)
		ast.FileExports(file)
		ast.Inspect(file, func(node ast.Node) bool {
			symbols := symbolsOf(node)
			for _, symbol := range symbols {
				names = append(names, "go "+symbol)
			}
			_, isFunction := node.(*ast.FuncDecl)
			return symbols == nil && !isFunction
		})
	}
	return names
}

func symbolsOf(node ast.Node) (symbols []string) {
	switch node := node.(type) {
	case *ast.FuncDecl:
		name := node.Name.Name
		if node.Recv != nil {
			name = strings.TrimPrefix(typesOf(node.Recv), "*") + "." + name
		}
		if ast.IsExported(name) {
			symbols = []string{name + "(" + typesOf(node.Type.Params) + ") (" + typesOf(node.Type.Results) + ")"}
		}
	case *ast.ValueSpec:
		for _, name := range node.Names {
			symbols = append(symbols, name.Name)
		}
	case *ast.TypeSpec:
		symbols = []string{node.Name.Name}
		if structure, is := node.Type.(*ast.StructType); is {
			for _, field := range structure.Fields.List {
				if field.Names == nil {
					symbols = append(symbols, node.Name.Name+" embeds "+types.ExprString(field.Type))
				}
				for _, name := range field.Names {
					symbols = append(symbols, node.Name.Name+"."+name.Name+" "+types.ExprString(field.Type))
				}
			}
		}
	}
	return symbols
}

// typesOf leaves out the parameters' names, which no caller sees.
func typesOf(fields *ast.FieldList) string {
	if fields == nil {
		return ""
	}
	var list []string
	for _, field := range fields.List {
		for range max(len(field.Names), 1) {
			list = append(list, types.ExprString(field.Type))
		}
	}
	return strings.Join(list, ", ")
}
