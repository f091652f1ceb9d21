<web-app xmlns="https://jakarta.ee/xml/ns/jakartaee" version="6.0" metadata-complete="true">
  <absolute-ordering/>
  <servlet>
    <servlet-name>store</servlet-name>
    <servlet-class>com.shop.Store</servlet-class>
    <load-on-startup>1</load-on-startup>
  </servlet>
  <servlet-mapping>
    <servlet-name>store</servlet-name>
    <url-pattern>/</url-pattern>
  </servlet-mapping>
</web-app>
