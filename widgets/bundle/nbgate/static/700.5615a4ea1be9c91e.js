"use strict";(self.rspackChunknbgate=self.rspackChunknbgate||[]).push([[700],{"./node_modules/css-loader/dist/cjs.js!./style/documents.css"(e,t,o){var a=o("./node_modules/css-loader/dist/runtime/noSourceMaps.js"),r=o.n(a),n=o("./node_modules/css-loader/dist/runtime/api.js"),i=(o.n(n))()(r());i.push([e.id,`/* The lines above a notebook, lint's findings at their cells, and the New Runbook dialog. */

.nbgate-bar {
  --nbgate-bar-color: var(--jp-layout-color4);
  --nbgate-bar-ink: #fff;
  background: color-mix(in srgb, var(--nbgate-bar-color) 10%, var(--jp-layout-color0));
  border-bottom: 1px solid var(--jp-border-color2);
  border-left: 4px solid var(--nbgate-bar-color);
  color: var(--jp-ui-font-color1);
  font-size: var(--jp-ui-font-size1);
  line-height: 20px;
  padding: 3px 8px;
}

.nbgate-bar[data-tone="good"] {
  --nbgate-bar-color: var(--jp-success-color0);
}

.nbgate-bar[data-tone="warn"] {
  --nbgate-bar-color: var(--jp-warn-color1);
  --nbgate-bar-ink: #000;
}

.nbgate-bar[data-tone="bad"] {
  --nbgate-bar-color: var(--jp-error-color0);
}

.nbgate-bar-line {
  align-items: flex-start;
  display: flex;
  gap: 6px;
  white-space: nowrap;
}

.nbgate-bar-about {
  color: var(--jp-ui-font-color2);
}

.nbgate-bar-badge,
.nbgate-bar-outline {
  border-radius: 3px;
  font-weight: 600;
  padding: 0 6px;
}

.nbgate-bar-badge {
  background: var(--nbgate-bar-color);
  color: var(--nbgate-bar-ink);
}

.nbgate-bar-outline {
  box-shadow: inset 0 0 0 1px var(--jp-border-color0);
}

.nbgate-bar-text {
  flex: 1;
  min-width: 0;
  overflow: hidden;
  text-overflow: ellipsis;
}

/* Opened, the text gets a line of its own. */
.nbgate-bar[data-open="true"] .nbgate-bar-line {
  flex-wrap: wrap;
}

.nbgate-bar[data-open="true"] .nbgate-bar-text {
  flex-basis: 100%;
  order: 1;
  overflow-wrap: anywhere;
  white-space: pre-line;
}

.nbgate-bar[data-open="true"] .nbgate-bar-text + button {
  margin-left: auto;
}

.nbgate-bar button {
  background: var(--jp-layout-color1);
  border: 1px solid var(--jp-border-color1);
  border-radius: 3px;
  color: inherit;
  cursor: pointer;
  font: inherit;
  line-height: 18px;
  padding: 0 8px;
}

.nbgate-bar button.nbgate-bar-link {
  background: none;
  border: none;
  color: var(--jp-content-link-color);
  padding: 0;
  text-decoration: underline;
}

.nbgate-bar-details {
  margin: 2px 0;
  max-height: 120px;
  overflow: auto;
  overflow-wrap: anywhere;
  padding-left: 18px;
}

.nbgate-findings {
  margin: 2px 0 2px calc(var(--jp-cell-prompt-width) + var(--jp-cell-collapser-width));
}

.nbgate-finding {
  --nbgate-finding-color: var(--jp-error-color1);
  background: color-mix(in srgb, var(--nbgate-finding-color) 12%, transparent);
  border-left: 3px solid var(--nbgate-finding-color);
  color: var(--jp-ui-font-color1);
  font-size: var(--jp-ui-font-size1);
  margin-top: 2px;
  overflow-wrap: anywhere;
  padding: 3px 8px;
  white-space: pre-wrap;
}

.nbgate-finding[data-kind="notice"] {
  --nbgate-finding-color: var(--jp-warn-color1);
}

.nbgate-finding[data-kind="outdated"] {
  --nbgate-finding-color: var(--jp-border-color1);
  border-left-style: dashed;
  color: var(--jp-ui-font-color2);
  font-style: italic;
}

:is(.nbgate-bar, .nbgate-finding, .nbgate-sidebar) code {
  background: color-mix(in srgb, currentcolor 10%, transparent);
  border-radius: 2px;
  font-family: var(--jp-code-font-family);
  font-size: 0.95em;
  line-height: 1;
  padding: 0 2px;
}

.nbgate-new {
  width: 480px;
}

.nbgate-new label {
  margin: 8px 0 4px;
}

.nbgate-new p {
  background: color-mix(in srgb, var(--jp-error-color1) 15%, transparent);
  border-left: 3px solid var(--jp-error-color1);
  color: var(--jp-ui-font-color1);
  overflow-wrap: anywhere;
  padding: 6px 8px;
}
`,""]),o.d(t,{},{A:i})},"./node_modules/css-loader/dist/cjs.js!./style/index.css"(e,t,o){var a=o("./node_modules/css-loader/dist/runtime/noSourceMaps.js"),r=o.n(a),n=o("./node_modules/css-loader/dist/runtime/api.js"),i=o.n(n),d=o("./node_modules/css-loader/dist/cjs.js!./style/documents.css"),s=o("./node_modules/css-loader/dist/cjs.js!./style/panel.css"),l=o("./node_modules/css-loader/dist/cjs.js!./style/page.css"),p=i()(r());p.i(d.A),p.i(s.A),p.i(l.A),p.push([e.id,`/* One sheet for each plugin. */
`,""]),o.d(t,{},{A:p})},"./node_modules/css-loader/dist/cjs.js!./style/page.css"(e,t,o){var a=o("./node_modules/css-loader/dist/runtime/noSourceMaps.js"),r=o.n(a),n=o("./node_modules/css-loader/dist/runtime/api.js"),i=(o.n(n))()(r());i.push([e.id,`/* Each cell's role and state, the word in a notebook's tab, and cards that have lost their kernel. */

[data-nbgate-tone] {
  --nbgate-mark: var(--jp-border-color1);
}

[data-nbgate-tone="ask"] {
  --nbgate-mark: var(--jp-brand-color1);
}

[data-nbgate-tone="good"] {
  --nbgate-mark: var(--jp-success-color1);
}

[data-nbgate-tone="warn"] {
  --nbgate-mark: var(--jp-warn-color1);
}

[data-nbgate-tone="bad"] {
  --nbgate-mark: var(--jp-error-color1);
}

/* The label sits on the editor's upper edge. It hangs on the header, since Notebook 7 uses the cell's own ::before. */
.jp-Notebook .jp-Cell[data-nbgate-role] > .jp-CellHeader::before {
  background: color-mix(in srgb, var(--nbgate-mark) 22%, var(--jp-layout-color0));
  border: 1px solid var(--nbgate-mark);
  border-radius: 3px;
  color: var(--jp-ui-font-color0);
  content: var(--nbgate-label);
  font-family: var(--jp-ui-font-family);
  font-size: var(--jp-ui-font-size0);
  left: calc(var(--jp-cell-prompt-width) + var(--jp-cell-collapser-width) + 6px);
  line-height: 10px;
  padding: 0 5px 1px;
  pointer-events: none;
  position: absolute;
  top: -9px;
  white-space: nowrap;
  z-index: 3;
}

.jp-Notebook .jp-Cell[data-nbgate-role] {
  padding-top: calc(var(--jp-cell-padding) + 4px);
}

.jp-Notebook .jp-Cell[data-nbgate-role] > .jp-CellHeader {
  position: relative;
}

/* JupyterLab draws a background tab's lower edge with the same ::after, so this must outweigh and undo that rule. */
.lm-TabBar .lm-TabBar-tab[data-nbgate-notice][data-nbgate-tone]::after {
  align-self: center;
  background: color-mix(in srgb, var(--nbgate-mark) 30%, var(--jp-layout-color0));
  border: 1px solid var(--nbgate-mark);
  border-radius: 3px;
  color: var(--jp-ui-font-color0);
  content: attr(data-nbgate-notice);
  font-size: var(--jp-ui-font-size0);
  font-weight: 600;
  line-height: 14px;
  margin-right: 4px;
  order: -1;
  padding: 0 4px;
  position: static;
  white-space: nowrap;
  width: auto;
}

/* The arrow of ipywidgets is a dark image in every theme. The browser's own has the colour of the text. */
.nbgate-panel .widget-dropdown > select {
  appearance: auto;
  background-image: none;
  padding-right: 0;
}

.nbgate-has-dead > .jp-OutputArea-output {
  display: none;
}

.nbgate-dead {
  flex: 1;
  min-width: 0;
}

.nbgate-dead::before {
  color: var(--jp-ui-font-color1);
  content: attr(data-note);
  display: block;
  font-size: var(--jp-ui-font-size1);
  font-style: italic;
  padding: 4px 0;
}

.nbgate-dead > * {
  filter: grayscale(1);
  opacity: 0.7;
}
`,""]),o.d(t,{},{A:i})},"./node_modules/css-loader/dist/cjs.js!./style/panel.css"(e,t,o){var a=o("./node_modules/css-loader/dist/runtime/noSourceMaps.js"),r=o.n(a),n=o("./node_modules/css-loader/dist/runtime/api.js"),i=(o.n(n))()(r());i.push([e.id,`/* The run panel, the inbox and their dialogs. */

.nbgate-sidebar,
.nbgate-dialog {
  color: var(--jp-ui-font-color1);
  background: var(--jp-layout-color1);
  font-family: var(--jp-ui-font-family);
  font-size: var(--jp-ui-font-size1);
  line-height: 1.4;
  overflow-wrap: anywhere;

  & [data-tone="plain"] {
    --nbgate-tone: var(--jp-border-color0);
  }
  & [data-tone="ask"] {
    --nbgate-tone: var(--jp-brand-color1);
  }
  & [data-tone="good"] {
    --nbgate-tone: var(--jp-success-color1);
  }
  & [data-tone="warn"] {
    --nbgate-tone: var(--jp-warn-color1);
  }
  & [data-tone="bad"] {
    --nbgate-tone: var(--jp-error-color1);
  }
  & [data-tone] {
    --nbgate-tint: color-mix(in srgb, var(--nbgate-tone) 15%, transparent);
  }

  & p {
    margin: 0;
    white-space: pre-wrap;
  }
  & h2 {
    margin: 0;
    font-size: var(--jp-ui-font-size2);
  }
  & button {
    padding: 4px 10px;
    border: 1px solid var(--jp-border-color1);
    border-radius: 3px;
    color: inherit;
    background: var(--jp-layout-color1);
    font: inherit;
    cursor: pointer;
  }
  & button:hover:enabled {
    filter: brightness(0.92);
  }
  & button:disabled {
    opacity: 0.55;
    cursor: default;
  }
  & button.nbgate-first,
  & button.nbgate-against {
    border-color: transparent;
    color: white;
    background: var(--md-blue-700, #1976d2);
    font-weight: 600;
  }
  & button.nbgate-against {
    background: var(--md-red-700, #d32f2f);
  }
  & .nbgate-faint {
    color: var(--jp-ui-font-color2);
  }
  & .nbgate-notice {
    padding: 6px 8px;
    border-radius: 3px;
    background: var(--nbgate-tint);
  }
}

/* The frame */

.nbgate-sidebar {
  display: flex;
  flex-direction: column;
  min-width: 300px !important; /* JupyterLab sets its side panels' least width with a stronger selector. */
  height: 100%;

  & nav {
    display: flex;
    border-bottom: 1px solid var(--jp-border-color2);
  }
  & nav button {
    flex: 1;
    padding: 7px;
    border: none;
    border-radius: 0;
    color: var(--jp-ui-font-color2);
  }
  & nav button[aria-selected="true"] {
    box-shadow: inset 0 -2px var(--jp-brand-color1);
    color: inherit;
    font-weight: 600;
  }
  & .nbgate-tab,
  & fieldset {
    display: flex;
    flex: 1;
    flex-direction: column;
    gap: 10px;
    min-width: 0;
    margin: 0;
    padding: 0;
    border: none;
  }
  & .nbgate-tab {
    padding: 10px;
    overflow-y: auto;
  }
  & .nbgate-stale {
    filter: grayscale(1);
  }
  & .nbgate-stale button:disabled {
    border: 1px dashed var(--jp-ui-font-color2);
    color: inherit;
    background: none;
    opacity: 1;
    cursor: not-allowed;
  }
  & header {
    display: grid;
  }
  & section,
  & article {
    display: grid;
    gap: 4px;
  }
  & h3,
  & h4 {
    margin: 0;
    font-size: inherit;
  }
  & h3 {
    color: var(--jp-ui-font-color2);
    font-size: var(--jp-ui-font-size0);
    letter-spacing: 0.06em;
    text-transform: uppercase;
  }
  & .nbgate-buttons {
    display: flex;
    flex-wrap: wrap;
    gap: 6px;
  }
  & .nbgate-buttons:empty {
    display: none;
  }
  & .nbgate-chip {
    display: inline-block;
    margin: 0 3px 3px 0;
    padding: 0 5px;
    border-radius: 3px;
    background: color-mix(in srgb, var(--nbgate-tone) 25%, transparent);
  }

  /* The run */

  & .nbgate-now {
    padding: 10px;
    border-left: 4px solid var(--nbgate-tone);
    border-radius: 3px;
    background: var(--nbgate-tint);
  }
  & .nbgate-now button {
    margin-top: 6px;
    padding: 7px;
  }
  & .nbgate-steps {
    margin: 0;
    padding: 0;
  }
  & .nbgate-steps li {
    display: grid;
    grid-template-columns: 14px 1fr auto;
    gap: 3px 6px;
    padding: 3px 0;
  }
  & .nbgate-mark {
    color: var(--nbgate-tone);
    font-weight: bold;
  }
  & .nbgate-board {
    grid-column: 2 / -1;
  }
  & .nbgate-squares {
    display: flex;
    flex-wrap: wrap;
    gap: 1px;
    margin-bottom: 4px;
  }
  & .nbgate-squares i {
    width: 7px;
    height: 7px;
    background: var(--nbgate-tone);
  }
  & .nbgate-squares i[data-state="pending"] {
    background: var(--jp-layout-color2);
  }
  & .nbgate-squares i[data-state="rolled back"] {
    border-radius: 50%;
  }

  /* What is set */

  & .nbgate-foot {
    display: grid;
    gap: 4px;
    margin: auto 0 0;
    padding-top: 8px;
    border-top: 1px solid var(--jp-border-color2);
    font-size: 12px;
  }
  & .nbgate-foot > div {
    display: flex;
    gap: 6px;
    align-items: baseline;
  }
  & dt {
    flex: 0 0 76px;
  }
  & dd {
    flex: 1;
    margin: 0;
  }
  & dd small {
    display: block;
    color: var(--jp-ui-font-color2);
    font-size: inherit;
  }
  & dd [data-tone] {
    color: inherit;
    background: var(--nbgate-tint);
  }
  & .nbgate-foot button {
    padding: 1px 6px;
    white-space: nowrap;
  }

  /* The inbox */

  & .nbgate-entry {
    gap: 3px;
    margin-bottom: 4px;
    padding: 8px;
    border: 1px solid var(--nbgate-tone);
    border-radius: 3px;
  }
}

.nbgate-dialog {
  box-sizing: border-box;
  width: 480px;
  margin: auto;
  max-height: calc(100vh - 32px);
  padding: 14px 16px;
  border: 1px solid var(--jp-border-color1);
  border-radius: 4px;
  box-shadow: var(--jp-elevation-z20);

  &[open] {
    display: flex;
    flex-direction: column;
    gap: 10px;
  }
  &::backdrop {
    background: rgb(0 0 0 / 35%);
  }
  &.nbgate-wide {
    width: 960px;
  }
  & .nbgate-subject {
    flex: none;
    max-height: 25vh;
    padding: 8px 12px;
    overflow-y: auto;
    border-left: 4px solid var(--nbgate-tone);
    border-radius: 3px;
    background: var(--nbgate-tint);
  }
  & .nbgate-subject p {
    font-size: var(--jp-ui-font-size2);
  }
  & .nbgate-dialog-card {
    overflow-y: auto;
    outline: none;
  }
  & .nbgate-fields,
  & footer {
    display: flex;
    gap: 10px;
    justify-content: flex-end;
  }
  & footer button {
    padding: 6px 16px;
  }
  & .nbgate-field {
    display: grid;
    flex-grow: 1;
    gap: 2px;
  }
  & input,
  & select {
    box-sizing: border-box;
    height: 28px;
    padding: 0 6px;
    border: 1px solid var(--jp-border-color1);
    border-radius: 3px;
    color: inherit;
    background: var(--jp-layout-color1);
    font: inherit;
  }
}
`,""]),o.d(t,{},{A:i})},"./node_modules/css-loader/dist/runtime/api.js"(e){e.exports=function(e){var t=[];return t.toString=function(){return this.map(function(t){var o="",a=void 0!==t[5];return t[4]&&(o+="@supports (".concat(t[4],") {")),t[2]&&(o+="@media ".concat(t[2]," {")),a&&(o+="@layer".concat(t[5].length>0?" ".concat(t[5]):""," {")),o+=e(t),a&&(o+="}"),t[2]&&(o+="}"),t[4]&&(o+="}"),o}).join("")},t.i=function(e,o,a,r,n){"string"==typeof e&&(e=[[null,e,void 0]]);var i={};if(a)for(var d=0;d<this.length;d++){var s=this[d][0];null!=s&&(i[s]=!0)}for(var l=0;l<e.length;l++){var p=[].concat(e[l]);a&&i[p[0]]||(void 0!==n&&(void 0===p[5]||(p[1]="@layer".concat(p[5].length>0?" ".concat(p[5]):""," {").concat(p[1],"}")),p[5]=n),o&&(p[2]&&(p[1]="@media ".concat(p[2]," {").concat(p[1],"}")),p[2]=o),r&&(p[4]?(p[1]="@supports (".concat(p[4],") {").concat(p[1],"}"),p[4]=r):p[4]="".concat(r)),t.push(p))}},t}},"./node_modules/css-loader/dist/runtime/noSourceMaps.js"(e){e.exports=function(e){return e[1]}},"./node_modules/style-loader/dist/runtime/injectStylesIntoStyleTag.js"(e){var t=[];function o(e){for(var o=-1,a=0;a<t.length;a++)if(t[a].identifier===e){o=a;break}return o}function a(e,a){for(var r={},n=[],i=0;i<e.length;i++){var d=e[i],s=a.base?d[0]+a.base:d[0],l=r[s]||0,p="".concat(s," ").concat(l);r[s]=l+1;var c=o(p),b={css:d[1],media:d[2],sourceMap:d[3],supports:d[4],layer:d[5]};if(-1!==c)t[c].references++,t[c].updater(b);else{var g=function(e,t){var o=t.domAPI(t);return o.update(e),function(t){t?(t.css!==e.css||t.media!==e.media||t.sourceMap!==e.sourceMap||t.supports!==e.supports||t.layer!==e.layer)&&o.update(e=t):o.remove()}}(b,a);a.byIndex=i,t.splice(i,0,{identifier:p,updater:g,references:1})}n.push(p)}return n}e.exports=function(e,r){var n=a(e=e||[],r=r||{});return function(e){e=e||[];for(var i=0;i<n.length;i++){var d=o(n[i]);t[d].references--}for(var s=a(e,r),l=0;l<n.length;l++){var p=o(n[l]);0===t[p].references&&(t[p].updater(),t.splice(p,1))}n=s}}},"./node_modules/style-loader/dist/runtime/insertBySelector.js"(e){var t={};e.exports=function(e,o){var a=function(e){if(void 0===t[e]){var o=document.querySelector(e);if(window.HTMLIFrameElement&&o instanceof window.HTMLIFrameElement)try{o=o.contentDocument.head}catch(e){o=null}t[e]=o}return t[e]}(e);if(!a)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");a.appendChild(o)}},"./node_modules/style-loader/dist/runtime/insertStyleElement.js"(e){e.exports=function(e){var t=document.createElement("style");return e.setAttributes(t,e.attributes),e.insert(t,e.options),t}},"./node_modules/style-loader/dist/runtime/setAttributesWithoutAttributes.js"(e,t,o){e.exports=function(e){var t=o.nc;t&&e.setAttribute("nonce",t)}},"./node_modules/style-loader/dist/runtime/styleDomAPI.js"(e){e.exports=function(e){if("u"<typeof document)return{update:function(){},remove:function(){}};var t=e.insertStyleElement(e);return{update:function(o){var a,r,n;a="",o.supports&&(a+="@supports (".concat(o.supports,") {")),o.media&&(a+="@media ".concat(o.media," {")),(r=void 0!==o.layer)&&(a+="@layer".concat(o.layer.length>0?" ".concat(o.layer):""," {")),a+=o.css,r&&(a+="}"),o.media&&(a+="}"),o.supports&&(a+="}"),(n=o.sourceMap)&&"u">typeof btoa&&(a+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(n))))," */")),e.styleTagTransform(a,t,e.options)},remove:function(){var e;null===(e=t).parentNode||e.parentNode.removeChild(e)}}}},"./node_modules/style-loader/dist/runtime/styleTagTransform.js"(e){e.exports=function(e,t){if(t.styleSheet)t.styleSheet.cssText=e;else{for(;t.firstChild;)t.removeChild(t.firstChild);t.appendChild(document.createTextNode(e))}}},"./style/index.js"(e,t,o){var a=o("./node_modules/style-loader/dist/runtime/injectStylesIntoStyleTag.js"),r=o.n(a),n=o("./node_modules/style-loader/dist/runtime/styleDomAPI.js"),i=o.n(n),d=o("./node_modules/style-loader/dist/runtime/insertBySelector.js"),s=o.n(d),l=o("./node_modules/style-loader/dist/runtime/setAttributesWithoutAttributes.js"),p=o.n(l),c=o("./node_modules/style-loader/dist/runtime/insertStyleElement.js"),b=o.n(c),g=o("./node_modules/style-loader/dist/runtime/styleTagTransform.js"),u=o.n(g),f=o("./node_modules/css-loader/dist/cjs.js!./style/index.css"),x={};x.styleTagTransform=u(),x.setAttributes=p(),x.insert=s().bind(null,"head"),x.domAPI=i(),x.insertStyleElement=b(),r()(f.A,x),f.A&&f.A.locals&&f.A.locals}}]);