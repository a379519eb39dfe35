"""Drives headless Chromium through its DevTools pipe, with no network."""
import base64
import json
import os


class Browser:
    def __init__(self, sandbox, width=1200, height=620):
        command_reader, command_writer = os.pipe()
        response_reader, response_writer = os.pipe()
        self.process = sandbox.start(
            "bash", "-c", f'exec "$@" 3<&{command_reader} 4>&{response_writer} &>/dev/null', "-", "chromium",
            "--headless", *["--no-sandbox"] * (os.geteuid() == 0), "--disable-gpu", "--remote-debugging-pipe",
            "--disable-background-networking", "--disable-component-update", "--no-first-run",
            "--host-resolver-rules=MAP * ~NOTFOUND", "--disable-dev-shm-usage",
            f"--user-data-dir={sandbox.directory / 'chromium'}", pass_fds=[command_reader, response_writer])
        os.close(command_reader)
        os.close(response_writer)
        self.output, self.input = open(command_writer, "wb"), open(response_reader, "rb", buffering=0)
        self.read_buffer, self.request_id, self.session, self.events = b"", 0, {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)

    def close(self):
        self.output.close()
        self.input.close()
        self.process.communicate(timeout=60)

    def receive_message(self):
        while b"\0" not in self.read_buffer:
            chunk = self.input.read(1 << 20)
            assert chunk, "Chromium closed the DevTools pipe"
            self.read_buffer += chunk
        text, self.read_buffer = self.read_buffer.split(b"\0", 1)
        message = json.loads(text)
        assert message.get("method") not in (
            "Runtime.exceptionThrown", "Page.javascriptDialogOpening", "Inspector.targetCrashed"
        ), message
        assert message.get("params", {}).get("entry", {}).get("level") != "error", message
        self.events.append(message)
        return message

    def call(self, method, **parameters):
        self.request_id += 1
        request = {"id": self.request_id, "method": method, "params": parameters, **self.session}
        self.output.write(json.dumps(request).encode() + b"\0")
        self.output.flush()
        while (message := self.receive_message()).get("id") != self.request_id:
            pass
        assert "result" in message, message
        return message["result"]

    def evaluate(self, expression):
        response = self.call("Runtime.evaluate", expression=expression, awaitPromise=True,
                             returnByValue=True)
        assert "exceptionDetails" not in response, response
        return response["result"].get("value")

    def wait_for(self, condition):
        assert self.evaluate(f"""(async () => {{
            for (const end = Date.now() + 60000; Date.now() < end;) {{
                await new Promise(requestAnimationFrame);
                if ({condition}) return true;
            }}
        }})()"""), f"timed out waiting for {condition}"

    def load_page(self, url):
        self.events.clear()
        self.call("Page.navigate", url=url)
        while not any(event.get("method") == "Page.loadEventFired" for event in self.events):
            self.receive_message()

    def get_requests(self):
        return [event["params"]["request"]["url"] for event in self.events
                if event.get("method") == "Network.requestWillBeSent"]

    def get_text(self, selector):
        return self.evaluate(f"document.querySelector({json.dumps(selector)}).textContent")

    def send_mouse_event(self, kind, x, y, **parameters):
        self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, **parameters)

    def drag(self, start, end):
        for kind, point in [("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end)]:
            self.send_mouse_event(kind, *point, button="left", clickCount=1)

    def click(self, point):
        self.drag(point, point)

    def click_element(self, selector):
        bounds = self.evaluate(
            f"document.querySelector({json.dumps(selector)}).getBoundingClientRect().toJSON()")
        self.click((bounds["x"] + bounds["width"] / 2, bounds["y"] + bounds["height"] / 2))

    def press_key(self, key):
        self.call("Input.dispatchKeyEvent", type="keyDown", key=key)

    def take_screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])
