// Browsers refuse to start a Worker from a file on disk, and the search runs in one. There it gets a hidden frame instead.
if (location.protocol === "file:") {
  window.Worker = class {
    constructor(url) {
      this.frame = document.body.appendChild(document.createElement("iframe"));
      this.frame.hidden = true;
      this.ready = new Promise((resolve) => {
        this.frame.onload = () => resolve(this.frame.contentWindow);
        this.frame.srcdoc = `<script src="${url}"></script>`;
      });
      this.ready.then((scope) => {
        scope.postMessage = (data) => this.onmessage?.({ data: structuredClone(data) });
      });
    }

    postMessage(data) {
      const copy = structuredClone(data); // as a Worker gets, for the search changes the query that it is given
      this.ready.then((scope) => scope.onmessage({ data: copy }));
    }

    terminate() {
      this.frame.remove();
    }
  };
}
