package main

import (
	"fmt"

	"github.com/go-logr/zapr"
	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

type logFlags struct{ level, encoding string }

func (f *logFlags) bind(flags *pflag.FlagSet) {
	flags.StringVar(&f.level, "log-level", "info", "Least severe messages to log: debug, info or error")
	flags.StringVar(&f.encoding, "log-encoding", "json", "Form of the log: json or console")
}

// apply sends this program's logs and client-go's to one stream.
func (f *logFlags) apply() error {
	level, known := map[string]zapcore.Level{"debug": zap.DebugLevel, "info": zap.InfoLevel, "error": zap.ErrorLevel}[f.level]
	if !known {
		return fmt.Errorf("--log-level is %q, but takes debug, info or error", f.level)
	}
	if f.encoding != "json" && f.encoding != "console" {
		return fmt.Errorf("--log-encoding is %q, but takes json or console", f.encoding)
	}

	config := zap.NewProductionConfig()
	config.Level, config.Encoding = zap.NewAtomicLevelAt(level), f.encoding
	config.Sampling, config.DisableCaller, config.DisableStacktrace = nil, true, true
	config.EncoderConfig.EncodeTime = zapcore.ISO8601TimeEncoder
	logger, err := config.Build()
	if err != nil {
		return err
	}
	log.SetLogger(zapr.NewLogger(logger))
	klog.SetLogger(zapr.NewLogger(logger))
	return nil
}
