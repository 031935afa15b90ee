// Package zkproc finds an installation of ZooKeeper, and writes the folder and
// the command of a server.
package zkproc

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// ErrNotInstalled means that Java or ZooKeeper is missing. It says what to do.
var ErrNotInstalled = errors.New("run `sudo apt-get install zookeeper`, or install Java and set ZOOKEEPER_HOME to an unpacked ZooKeeper binary release")

const debianJars = "/usr/share/java"

// An Install is a Java and a ZooKeeper for it to run.
type Install struct {
	java      string
	classpath []string
}

// Find looks for Java in JAVA_HOME or else on the PATH, and for ZooKeeper in
// ZOOKEEPER_HOME or else where Debian's package puts it. A variable that is
// set and wrong is a mistake, and so not [ErrNotInstalled].
func Find() (Install, error) {
	classpath, err := findJars()
	if err != nil {
		return Install{}, err
	}
	java, err := findJava()
	return Install{java: java, classpath: classpath}, err
}

func findJava() (string, error) {
	if home := os.Getenv("JAVA_HOME"); home != "" {
		java, err := exec.LookPath(filepath.Join(home, "bin", "java"))
		if err != nil {
			return "", fmt.Errorf("JAVA_HOME is %q: %w", home, err)
		}
		return filepath.Abs(java)
	}
	java, err := exec.LookPath("java")
	if err != nil {
		return "", fmt.Errorf("java is not on the PATH: %w", ErrNotInstalled)
	}
	return java, nil
}

func findJars() ([]string, error) {
	if home := os.Getenv("ZOOKEEPER_HOME"); home != "" {
		lib, err := filepath.Abs(filepath.Join(home, "lib"))
		if err != nil {
			return nil, fmt.Errorf("ZOOKEEPER_HOME is %q: %w", home, err)
		}
		entries, _ := os.ReadDir(lib) // No folder, no jar.
		if !slices.ContainsFunc(entries, isServerJar) {
			return nil, fmt.Errorf("ZOOKEEPER_HOME is %q, which holds no lib/zookeeper*.jar: it must be an unpacked binary (-bin) release", home)
		}
		return []string{filepath.Join(lib, "*")}, nil
	}
	if _, err := os.Stat(filepath.Join(debianJars, "zookeeper.jar")); err != nil {
		return nil, fmt.Errorf("ZooKeeper is not installed: %w", ErrNotInstalled)
	}
	// The server jar's manifest names the rest, but for a logger and the parts
	// of Netty that TLS needs.
	var jars []string
	for _, name := range []string{"zookeeper", "slf4j-simple", "netty-codec", "netty-resolver", "netty-transport-native-unix-common"} {
		jars = append(jars, filepath.Join(debianJars, name+".jar"))
	}
	return jars, nil
}

func isServerJar(e os.DirEntry) bool {
	return strings.HasPrefix(e.Name(), "zookeeper") && strings.HasSuffix(e.Name(), ".jar")
}
