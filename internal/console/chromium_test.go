package console

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"streamer/test/enginetest"
)

// chromium is one tab of a headless browser. The tests need a few of the DevTools protocol's commands,
// and its Go bindings take longer to compile than the tests to run.
type chromium struct {
	t        *testing.T
	commands *os.File
	replies  *bufio.Reader
	session  string
	sent     int
	// Requests has the address of all that the page has asked for, and Faults its exceptions and breaches of policy.
	Requests, Faults []string
}

type params = map[string]any

func startChromium(t *testing.T) *chromium {
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("the page is tested in chromium, which is not in PATH")
	}
	cmd := exec.Command(path, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--remote-debugging-pipe",
		"--window-size=1280,900", "--user-data-dir="+t.TempDir(), "about:blank")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // root cannot have one
	}
	theirCommands, commands, commandsErr := os.Pipe()
	replies, theirReplies, repliesErr := os.Pipe()
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{theirCommands, theirReplies}, &syscall.SysProcAttr{Setpgid: true}
	// Wait then also waits for its children, which share this pipe and write to its folder.
	cmd.Stderr = new(strings.Builder)
	if err := errors.Join(commandsErr, repliesErr, cmd.Start(), theirCommands.Close(), theirReplies.Close()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_, _, _ = cmd.Wait(), commands.Close(), replies.Close()
	})
	_ = replies.SetReadDeadline(time.Now().Add(3 * enginetest.Patience))
	c := &chromium{t: t, commands: commands, replies: bufio.NewReader(replies)}
	tab := c.call("Target.createTarget", params{"url": "about:blank"}).Get("result.targetId").Str
	c.session = c.call("Target.attachToTarget", params{"targetId": tab, "flatten": true}).Get("result.sessionId").Str
	for _, domain := range []string{"Runtime", "Network", "Log"} {
		c.call(domain+".enable", params{})
	}
	return c
}

func (c *chromium) call(method string, given params) gjson.Result {
	c.t.Helper()
	c.sent++
	command := params{"id": c.sent, "method": method, "params": given}
	if c.session != "" {
		command["sessionId"] = c.session
	}
	text, _ := json.Marshal(command)
	_, err := c.commands.Write(append(text, 0))
	for err == nil {
		var line string
		line, err = c.replies.ReadString(0)
		switch message := gjson.Parse(line); {
		case message.Get("id").Int() == int64(c.sent):
			return message
		case message.Get("method").Str == "Network.requestWillBeSent":
			c.Requests = append(c.Requests, message.Get("params.request.url").Str)
		case message.Get("method").Str == "Runtime.exceptionThrown", message.Get("params.entry.source").Str == "security":
			c.Faults = append(c.Faults, line)
		}
	}
	c.t.Fatalf("%s: %v", method, err)
	return gjson.Result{}
}

// Eval returns the value of an expression as text, or else what it threw.
func (c *chromium) Eval(expression string) string {
	c.t.Helper()
	result := c.call("Runtime.evaluate", params{"expression": expression, "returnByValue": true}).Get("result.result")
	return cmp.Or(result.Get("value").String(), result.Get("description").Str)
}

// Await waits until an expression's value holds some text.
func (c *chromium) Await(expression, want string) {
	c.t.Helper()
	for deadline := time.Now().Add(enginetest.Patience); !strings.Contains(c.Eval(expression), want); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("%s is %q, which lacks %q; faults: %v", expression, c.Eval(expression), want, c.Faults)
		}
	}
}

// Shows waits until the visible elements that a selector picks have some text.
func (c *chromium) Shows(selector, want string) {
	c.t.Helper()
	c.Await(fmt.Sprintf("[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.textContent).join(' ')", selector), want)
}

var keyCodes = map[string]int{"Tab": 9, "Enter": 13, "ArrowLeft": 37, "ArrowRight": 39, "ArrowDown": 40}

// Press puts the focus on an element, if one is named, and presses keys.
func (c *chromium) Press(selector string, keys ...string) {
	c.t.Helper()
	if selector != "" {
		c.Await(fmt.Sprintf("document.querySelector(%q).focus(), document.activeElement.matches(%[1]q)", selector), "true")
	}
	for _, key := range keys {
		if keyCodes[key] == 0 {
			c.call("Input.insertText", params{"text": key})
			continue
		}
		for _, kind := range []string{"keyDown", "keyUp"} {
			c.call("Input.dispatchKeyEvent",
				params{"type": kind, "key": key, "windowsVirtualKeyCode": keyCodes[key], "text": map[string]string{"Enter": "\r"}[key]})
		}
	}
}
