package api

// Field numbers of kv.proto, for what is read or written by hand.
const (
	packedField = 1 // PackRequest.calls and PackResponse.replies.

	// In Call. Reply has the same numbers for its ID and its kinds.
	idField       = 1
	timeoutField  = 2
	getField      = 3
	multiGetField = 4
	batchField    = 9

	keysField = 2 // BatchRequest.writes and MultiGetRequest.keys.

	// In GetRequest.
	keyspaceField = 1
	getKeyField   = 2
	routeField    = 15

	entryField = 1 // In GetResponse.

	// In Entry.
	valueField   = 2
	versionField = 3
)

// tagBytes is what the tag of any of these takes.
const tagBytes = 1
