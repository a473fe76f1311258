package service

import (
	"log/slog"
	"net/http"
	"net/http/pprof"
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/plimsoll-io/plimsoll/shared/version"
)

const (
	opsReadTimeout    = 10 * time.Second
	opsWriteTimeout   = 30 * time.Second // pprof extends it by the length of a profile
	opsIdleTimeout    = 90 * time.Second
	opsMaxHeaderBytes = 32 << 10
	maxScrapes        = 4
)

func newRegistry(service string) *prometheus.Registry {
	build := prometheus.NewGauge(prometheus.GaugeOpts{
		Name:        "plimsoll_build_info",
		Help:        "Always 1. The labels say what is running.",
		ConstLabels: prometheus.Labels{"component": service, "version": version.String(), "go_version": runtime.Version()},
	})
	build.Set(1)
	registry := prometheus.NewRegistry()
	registry.MustRegister(build, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

func (rt *Runtime) opsServer() *http.Server {
	errorLog := slog.NewLogLogger(rt.Log.Handler(), slog.LevelWarn)
	mux := http.NewServeMux()
	mux.Handle("GET /livez", &checks{}) // A process that answers is alive.
	mux.Handle("GET /readyz", &rt.ready)
	mux.Handle("GET /metrics", promhttp.HandlerFor(rt.registry, promhttp.HandlerOpts{
		ErrorLog:            errorLog,
		MaxRequestsInFlight: maxScrapes,
		EnableOpenMetrics:   true, // For exemplars.
		DisableCompression:  true, // A gzip writer takes more memory than the page.
	}))
	if rt.options.profile {
		mux.HandleFunc("/debug/pprof/", pprof.Index)
		mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
		mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
		mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	return &http.Server{
		Handler:        mux,
		ErrorLog:       errorLog,
		ReadTimeout:    opsReadTimeout,
		WriteTimeout:   opsWriteTimeout,
		IdleTimeout:    opsIdleTimeout,
		MaxHeaderBytes: opsMaxHeaderBytes,
	}
}
