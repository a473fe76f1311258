package inbox

import "github.com/plimsoll-io/plimsoll/shared/forwarded"

// Each tenant has only a share of the inbox, so that its requests cannot have those of others refused or given up.

type usage struct{ requests, bytes int }

// count adds a request with a sign of 1, and removes it with -1.
func (in *Inbox) count(r *Request, sign int) {
	add := func(u usage) usage { return usage{u.requests + sign, u.bytes + sign*len(r.Review)} }
	tenant := r.Key.Tenant()
	in.total, in.byTenant[tenant] = add(in.total), add(in.byTenant[tenant])
	if in.byTenant[tenant].requests == 0 {
		delete(in.byTenant, tenant)
	}
}

// isWithin reports whether the tenant of a key uses less than a percentage of its share.
func (in *Inbox) isWithin(key forwarded.Key, percent int) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	own := in.byTenant[key.Tenant()]
	within := func(own, total, most int) bool { return own*100 < (most-(total-own)/2)*percent }
	return within(own.requests, in.total.requests, maxRequests) && within(own.bytes, in.total.bytes, maxBytes)
}

func (in *Inbox) hasRoom(key forwarded.Key) bool { return in.isWithin(key, 100) }

// IsCrowded reports whether some requests that keep failing may have to make room.
func (in *Inbox) IsCrowded() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.total.requests > maxRequests*3/4 || in.total.bytes > maxBytes*3/4
}

// IsOverShare reports whether the request's tenant has used most of its share, so that the request may be dropped.
func (in *Inbox) IsOverShare(r *Request) bool { return !in.isWithin(r.Key, 75) }
