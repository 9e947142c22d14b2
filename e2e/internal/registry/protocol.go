package registry

import (
	"encoding/json"
	"net/http"
	"path/filepath"
	"strings"
)

// A releaseHandler answers for the releases that the path names: at least one.
type releaseHandler func(http.ResponseWriter, *http.Request, []*release)

func (r *Registry) routeRegistry(mux *http.ServeMux) {
	const provider = "GET /v1/providers/" + Namespace + "/{name}"
	mux.HandleFunc("GET /.well-known/terraform.json", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, map[string]string{"providers.v1": "/v1/providers/"})
	})
	mux.Handle(provider+"/versions", r.handle(Versions, serveVersions))
	mux.Handle(provider+"/{version}/download/{os}/{arch}", r.handle(Metadata, serveMetadata))
	mux.Handle("GET /files/{name}/{version}/SHA256SUMS", r.handle(Checksums, func(w http.ResponseWriter, _ *http.Request, found []*release) {
		_, _ = w.Write(found[0].sums)
	}))
	mux.Handle("GET /files/{name}/{version}/SHA256SUMS.sig", r.handle(Checksums, func(w http.ResponseWriter, _ *http.Request, found []*release) {
		_, _ = w.Write(found[0].signature)
	}))
	mux.HandleFunc("GET /files/{name}/{version}/{platform}/{file}", r.serveArchive)
}

func (r *Registry) routeMirror(mux *http.ServeMux) {
	const provider = "GET /mirror/" + Host + "/" + Namespace + "/{name}"
	mux.Handle(provider+"/index.json", r.handle(Versions, serveMirrorIndex))
	mux.HandleFunc(provider+"/{file}", func(w http.ResponseWriter, req *http.Request) {
		req.SetPathValue("version", strings.TrimSuffix(req.PathValue("file"), ".json"))
		r.handle(Metadata, serveMirrorVersion)(w, req)
	})
}

func (r *Registry) handle(step Step, serve releaseHandler) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		if found, fault := r.admit(w, req, step); found != nil {
			r.interrupt(req, fault)
			serve(w, req, found)
		}
	}
}

func serveVersions(w http.ResponseWriter, _ *http.Request, found []*release) {
	type platform struct {
		OS   string `json:"os"`
		Arch string `json:"arch"`
	}
	type version struct {
		Version   string     `json:"version"`
		Protocols []string   `json:"protocols"`
		Platforms []platform `json:"platforms"`
	}
	var versions []version
	for _, rel := range found {
		entry := version{Version: rel.Version, Protocols: []string{"6.0"}}
		for name := range rel.archives {
			goos, arch, _ := strings.Cut(name, "_")
			entry.Platforms = append(entry.Platforms, platform{goos, arch})
		}
		versions = append(versions, entry)
	}
	writeJSON(w, map[string][]version{"versions": versions})
}

func serveMetadata(w http.ResponseWriter, req *http.Request, found []*release) {
	rel, platform := found[0], req.PathValue("os")+"_"+req.PathValue("arch")
	archive, ok := rel.archives[platform]
	if !ok {
		http.NotFound(w, req)
		return
	}
	key, err := armoredKey()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	writeJSON(w, struct {
		Protocols    []string               `json:"protocols"`
		OS           string                 `json:"os"`
		Arch         string                 `json:"arch"`
		Filename     string                 `json:"filename"`
		DownloadURL  string                 `json:"download_url"`
		SumsURL      string                 `json:"shasums_url"`
		SignatureURL string                 `json:"shasums_signature_url"`
		Sum          string                 `json:"shasum"`
		Keys         map[string][]publicKey `json:"signing_keys"`
	}{
		Protocols:    []string{"6.0"},
		OS:           req.PathValue("os"),
		Arch:         req.PathValue("arch"),
		Filename:     filepath.Base(archive.Path),
		DownloadURL:  rel.archiveURL(req, platform),
		SumsURL:      rel.filesURL(req) + "SHA256SUMS",
		SignatureURL: rel.filesURL(req) + "SHA256SUMS.sig",
		Sum:          archive.sha256(),
		Keys:         map[string][]publicKey{"gpg_public_keys": {key}},
	})
}

func serveMirrorIndex(w http.ResponseWriter, _ *http.Request, found []*release) {
	versions := map[string]struct{}{}
	for _, rel := range found {
		versions[rel.Version] = struct{}{}
	}
	writeJSON(w, map[string]map[string]struct{}{"versions": versions})
}

func serveMirrorVersion(w http.ResponseWriter, req *http.Request, found []*release) {
	type entry struct {
		URL    string   `json:"url"`
		Hashes []string `json:"hashes"`
	}
	entries := map[string]entry{}
	for platform, archive := range found[0].archives {
		entries[platform] = entry{found[0].archiveURL(req, platform), []string{archive.H1}}
	}
	writeJSON(w, map[string]map[string]entry{"archives": entries})
}

func (rel *release) filesURL(req *http.Request) string {
	scheme := "http://"
	if req.TLS != nil {
		scheme = "https://"
	}
	return scheme + req.Host + "/files/" + rel.Name + "/" + rel.Version + "/"
}

func (rel *release) archiveURL(req *http.Request, platform string) string {
	return rel.filesURL(req) + platform + "/" + filepath.Base(rel.archives[platform].Path)
}

func writeJSON[T any](w http.ResponseWriter, document T) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(document) // fails only if the client has gone
}
