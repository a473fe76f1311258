package catalog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/go-json-experiment/json"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/settings"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// settingsView follows the ConfigMap. One goroutine calls read; fresh may be called from any.
type settingsView struct {
	// view is nil if there is no ConfigMap to follow.
	view   *storeclient.View[*settings.Settings]
	writes bool
	log    *slog.Logger

	defaults, last *settings.Settings
}

func followSettings(ctx context.Context, config Config, changed func()) *settingsView {
	key := config.Settings
	ref := kube.ObjectRef{APIVersion: "v1", Kind: "ConfigMap", Namespace: key.Namespace, Name: key.Name}
	defaults := &settings.Settings{ConfigMap: ref}
	v := &settingsView{writes: config.Writes, log: config.Log.With("configMap", key.String()), defaults: defaults, last: defaults}
	if key.Name == "" {
		return v
	}
	v.view = storeclient.Subscribe(ctx, config.Store, storeclient.Subscription{
		Version: "v1", Resource: "configmaps", Namespace: key.Namespace, Names: []string{key.Name},
		Fields: [][]string{{"data"}, {"metadata", "uid"}}, Reason: config.Service + " settings",
	}, storeclient.Handler[*settings.Settings]{
		Decode: func(object storeclient.Object) *settings.Settings { return decodeSettings(ref, object.JSON) },
		Notify: func(storeclient.Update[*settings.Settings]) { changed() },
	})
	return v
}

func decodeSettings(ref kube.ObjectRef, document []byte) *settings.Settings {
	var configMap struct {
		Metadata struct {
			UID string `json:"uid"`
		} `json:"metadata"`
		Data map[string]string `json:"data"`
	}
	err := json.Unmarshal(document, &configMap)
	parsed := settings.Parse(configMap.Data)
	if err != nil {
		parsed = settings.Unreadable(err)
	}
	parsed.ConfigMap = ref
	parsed.ConfigMap.UID = configMap.Metadata.UID
	return parsed
}

func (v *settingsView) fresh() bool { return v.view == nil || v.view.Status().Fresh() }

// read returns the last known settings, with an error if they cannot be known now.
func (v *settingsView) read() (*settings.Settings, error) {
	if v.view == nil {
		return v.last, nil
	}
	items, status := v.view.List()
	switch {
	case status.Synced:
	case !v.writes && (status.State == storeclient.Forbidden || status.State == storeclient.Invalid):
		// The view has logged it. Without the settings, admission only judges more requests.
		return v.last, nil
	default:
		ref := v.defaults.ConfigMap
		return v.last, fmt.Errorf("the settings in ConfigMap %s/%s: not synced (%s): %s", ref.Namespace, ref.Name, status.State, status.Message)
	}
	latest := v.defaults
	if len(items) > 0 {
		latest = items[0].Value
	}
	if latest != v.last {
		v.last = latest
		v.report()
	}
	return latest, nil
}

func (v *settingsView) report() {
	if v.last == v.defaults {
		v.log.Info("the settings are gone; the defaults apply")
		return
	}
	for _, problem := range v.last.Problems {
		if errors.Is(problem.Err, settings.ErrNoEffect) {
			v.log.Info("a setting has no effect in Plimsoll", "key", problem.Key)
		} else {
			v.log.Error("refused a setting", "key", problem.Key, "error", problem.Err)
		}
	}
	if err := v.last.CheckScope(); err != nil && v.writes {
		v.log.Error("nothing is written or deleted until the settings are fixed", "error", err)
	}
	v.log.Info("settings are loaded")
}
